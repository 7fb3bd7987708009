"""Once after installing: fetch Sedona's jar, compile the kernels, and archive the classes that Spark loads."""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path

from citytide import udfs
from citytide.conf.settings import Spark
from citytide.jobs.simulation import simulate
from citytide.jobs.spark.session import CLASS_ARCHIVE, has_sedona_jar, spark_context, spark_session
from citytide.outputs import pseudonyms
from citytide.runner import run
from citytide.storage.store import replacing


def prepare() -> None:
    fetch_sedona()
    for compiled in Path(udfs.__file__).parent.rglob("*.nb[ic]"):  # numba misses a change to what a kernel calls
        compiled.unlink()
    with replacing(CLASS_ARCHIVE) as archive:
        context = spark_context(sedona=True, archive_to=archive)
        compile_kernels()
        jvm = context._gateway.proc  # type: ignore[union-attr]
        context.stop()
        jvm.stdin.close()  # it ends, and writes the archive as it does
        jvm.wait()
        archive.touch()  # a JVM that cannot write archives ignores an empty one


def fetch_sedona() -> None:
    if not has_sedona_jar(Spark()):  # in a JVM of its own, since the archive holds for one class path only
        fetch = "from citytide.jobs.spark.session import spark_context; spark_context(sedona=True)"
        subprocess.run([sys.executable, "-c", fetch], check=False)


def compile_kernels() -> None:
    """Build every table of a tiny city, then a day of it again, then stays from text."""
    logging.getLogger("citytide").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        city, text = simulate(spark_session(sedona=True), Path(folder), 300, 2, 0), Path(folder) / "records.csv"
        run(city, tables_only=True)
        pseudonyms(city.parent / "out", [1])
        run(city, "stays", first_day="2019-03-05")
        text.write_text("user,time,lon,lat\n" + "a1,2019-03-04 08:00:00,116.4,39.9\n" * 9)
        run({"timezone": "UTC", "output": Path(folder) / "text", "inputs": {"signalling": text}}, "stays")
