"""Starts Spark's Python workers, in place of `pyspark.daemon`.

Spark puts its zipped sources first on the path. They hold no bytecode, so they are compiled at each start, and
their directories are read again before each task. An installed pyspark is the same code without those costs.
"""

import gc
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder

if __name__ == "__main__":
    unpacked = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    installed = PathFinder.find_spec("pyspark", unpacked)  # the packed environment has none
    sys.path[:] = unpacked if installed else [entry for entry in sys.path if not entry.endswith(".jar")]
    sys.path_importer_cache.clear()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a task has one core

    import numba  # noqa: F401  (loaded once, before the workers fork)
    import pyarrow.parquet  # noqa: F401
    from pyspark import daemon

    def worker(*arguments: object, run: Callable[..., int] = daemon.worker) -> int:
        gc.freeze()  # garbage is collected after every task, and what outlived that is modules and kernels
        return run(*arguments)

    daemon.worker = worker  # type: ignore[assignment]
    gc.set_threshold(50_000)  # a task's imports make many objects, and no garbage
    daemon.manager()
