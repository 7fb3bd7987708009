from citytide.cli import main

raise SystemExit(main())
