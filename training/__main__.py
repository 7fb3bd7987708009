"""`python -m citytide.training PARENT CONNECTION`: the process in which a run trains.

It is sent the configuration and each method's fingerprint. Before each write it sends None, and waits to hear that the
run still holds the lock. It ends by sending what went wrong. Progress goes to standard error.
"""

import os
import sys
import threading
import time
from multiprocessing.connection import Connection

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.store import Store


def main(parent: int, connection: Connection) -> None:
    # Threads that spin while they wait slow everything down as soon as another process wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    from citytide.training.publish import run_methods

    text, fingerprints = connection.recv()
    config, one_at_a_time = Config.model_validate_json(text), threading.Lock()

    def require_lock() -> None:
        with one_at_a_time:
            try:
                connection.send(None)
                connection.recv()
            except EOFError, OSError:
                os._exit(1)

    try:
        faults = run_methods(config, Store(config.output, require_lock), fingerprints)
    except CitytideError as error:
        faults = [str(error)]
    connection.send(faults)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), Connection(int(sys.argv[2])))
