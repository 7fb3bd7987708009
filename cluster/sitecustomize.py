"""Runs as the packed interpreter starts, wherever it was unpacked."""

import os
import site
import sys
from pathlib import Path


def _copy_kernels() -> None:
    """numba reads no cache that it cannot write to, and YARN unpacks archives read-only. Forked workers share this."""
    import atexit
    import hashlib
    import shutil
    import tempfile

    scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]  # Spark clears it, even if this process is killed
    cache = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="citytide-kernels-", dir=scratch or None)
    atexit.register(lambda owner=os.getpid(): os.getpid() == owner and shutil.rmtree(cache, ignore_errors=True))  # noqa: B008
    for file in (_PACKAGES / "citytide").rglob("*.nb[ic]"):
        source = file.parents[1]
        folder = Path(cache, f"{source.name}_{hashlib.sha1(bytes(source)).hexdigest()}")  # as numba names it
        folder.mkdir(exist_ok=True)
        shutil.copyfile(file, folder / file.name)


_PACKAGES = Path(sys.prefix, "packages")
site.addsitedir(str(_PACKAGES))
if "NUMBA_CACHE_DIR" not in os.environ and not os.access(_PACKAGES, os.W_OK):
    _copy_kernels()
