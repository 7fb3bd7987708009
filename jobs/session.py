"""The Spark session: the caller's if there is one, otherwise a local one tuned for a single machine."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

import citytide.conf
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Spark

SEDONA_PACKAGE = "org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1"
_FETCHED_JAR = Path.home() / ".ivy2.5.2" / "jars" / "org.apache.sedona_sedona-spark-shaded-4.1_2.13-1.9.1.jar"
CLASS_ARCHIVE = Path(sys.prefix) / "share" / "citytide" / "spark.jsa"  # takes a third off the JVM's start
_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")
_LOCAL_SETTINGS = Path(citytide.conf.__file__).with_name("local.properties")


def spark_context(settings: Spark | None = None, sedona: bool = False, archive_to: Path | None = None) -> SparkContext:
    """Return the running context, or start one. `sedona` says that a job will need Sedona's jar.

    Jobs on packed blocks need no more than this, and Spark SQL takes two more seconds to load.
    """
    if SparkContext._active_spark_context:
        return SparkContext._active_spark_context
    settings = settings or Spark()
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    properties = {} if submitted else _local_properties(settings, sedona, archive_to)
    if submitted:
        SparkContext._ensure_initialized()  # so that the configuration below starts from spark-submit's
    conf = SparkConf().setAll([(key, str(value)) for key, value in (properties | settings.properties).items()])
    try:
        return SparkContext(conf=conf)
    except PySparkRuntimeError:
        raise CitytideError(
            "Spark did not start: see its messages above. It needs Java 17 or later and, once, to fetch Sedona's jar; "
            f"on a closed network, set spark.sedona_jar to a copy of {SEDONA_PACKAGE}."
        ) from None


def spark_session(sedona: bool = False, context: SparkContext | None = None) -> SparkSession:
    context = context or spark_context(sedona=sedona)
    return SparkSession.getActiveSession() or SparkSession(context)


def stop_spark() -> None:
    """A cluster reports an application as failed if its driver leaves without this."""
    if SparkContext._active_spark_context:
        SparkContext._active_spark_context.stop()


def _local_properties(settings: Spark, sedona: bool, archive_to: Path | None) -> dict[str, str | bool]:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise CitytideError("Spark needs Java 17 or later. Install it (apt install default-jre), or set JAVA_HOME.")
    if str(settings.properties.get("spark.master", "local")).startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    cores, lines = os.cpu_count() or 1, _LOCAL_SETTINGS.read_text().splitlines()
    archive = f"-XX:ArchiveClassesAtExit={archive_to}" if archive_to else f"-XX:SharedArchiveFile={CLASS_ARCHIVE}"
    properties: dict[str, str | bool] = {
        **dict(line.split(maxsplit=1) for line in lines if line.startswith("spark.")),
        "spark.app.name": "citytide",
        "spark.local.dir": _private_scratch(),
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
        "spark.driver.memory": f"{max(1024, 256 * cores)}m",
        "spark.sql.shuffle.partitions": str(cores),
        "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()} -Xlog:disable"
        + (f' "{archive}"' if archive_to or CLASS_ARCHIVE.exists() else ""),
    }
    jar = Path(settings.sedona_jar or _FETCHED_JAR)
    if jar.exists():
        properties["spark.driver.extraClassPath"] = str(jar)
    elif settings.sedona_jar:
        raise CitytideError(f"spark.sedona_jar: {jar} does not exist. It should be a copy of {SEDONA_PACKAGE}.")
    elif sedona:
        properties["spark.jars.packages"] = SEDONA_PACKAGE
    return properties


def _private_scratch() -> str:
    """Shuffle files hold people's traces, and Spark would leave them readable by every user of the machine."""
    folder = tempfile.mkdtemp(prefix="citytide-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def has_sedona_jar(settings: Spark) -> bool:
    return bool(settings.sedona_jar) or _FETCHED_JAR.exists()


def with_sedona(spark: SparkSession) -> SparkSession:
    """Register Sedona's functions and spatial joins on the session, once."""
    if not spark.catalog.functionExists("ST_Intersects"):
        from sedona.spark import SedonaContext

        try:
            SedonaContext.create(spark)
        except TypeError:  # how py4j reports a class that is not there
            raise CitytideError(
                f"This Spark session lacks Sedona. Start it with --packages {SEDONA_PACKAGE}, or that jar in --jars."
            ) from None
    return spark
