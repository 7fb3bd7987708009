"""`python -m citytide.training METHOD FINGERPRINT`, with the configuration as JSON on standard input.

Progress goes to standard error. A fault in the user's input goes to standard output, with exit status 2.
"""

import os
import sys

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.training.publish import run_method


def main() -> int:
    # Threads that spin while they wait slow everything down as soon as another process wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    method, fingerprint = sys.argv[1:]
    try:
        run_method(Config.model_validate_json(sys.stdin.buffer.read()), method, fingerprint)
    except CitytideError as error:
        sys.stdout.buffer.write(f"{error}\n".encode())
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
