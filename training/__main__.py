"""`python -m citytide.training METHOD FINGERPRINT ...`, with the configuration as JSON on standard input.

Progress goes to standard error. A fault in the user's input goes to standard output, with exit status 2.
"""

import os
import sys

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.training.publish import run_methods


def main() -> int:
    # Threads that spin while they wait slow everything down as soon as another process wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    fingerprints = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
    try:
        faults = run_methods(Config.model_validate_json(sys.stdin.buffer.read()), fingerprints)
    except CitytideError as error:
        faults = [str(error)]
    sys.stdout.buffer.write("".join(f"{fault}\n" for fault in faults).encode())
    return 2 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
