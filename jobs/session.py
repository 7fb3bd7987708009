"""The Spark session: the caller's if there is one, otherwise a local one tuned for a single machine."""

import os
import shutil
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Spark

SEDONA_PACKAGE = "org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1"
_FETCHED_JAR = Path.home() / ".ivy2.5.2" / "jars" / "org.apache.sedona_sedona-spark-shaded-4.1_2.13-1.9.1.jar"
_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")

_LOCAL = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # Packed blocks hardly compress, and checksums of a local disk buy nothing.
    "spark.shuffle.compress": "false",
    "spark.shuffle.checksum.enabled": "false",
    "spark.buffer.size": str(1 << 20),
    "spark.python.daemon.module": "citytide.jobs.daemon",
    "spark.sql.session.timeZone": "UTC",
}
# The JVM mostly moves bytes here: the optimising compiler and a concurrent collector would only take cores from Python.
_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseParallelGC -XX:-UsePerfData"


def spark_session(settings: Spark | None = None, sedona: bool = False) -> SparkSession:
    """Return the active session, or start one. `sedona` says that a job will need Sedona's jar."""
    if active := SparkSession.getActiveSession():
        return active
    settings = settings or Spark()
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    properties = {} if submitted else _local_properties(settings, sedona)
    return SparkSession.builder.appName("citytide").config(map=properties | settings.properties).getOrCreate()


def _local_properties(settings: Spark, sedona: bool) -> dict[str, str | bool]:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise CitytideError("Spark needs Java 17 or later. Install it (apt install default-jre), or set JAVA_HOME.")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    cores = os.cpu_count() or 1
    properties: dict[str, str | bool] = {
        **_LOCAL,
        "spark.driver.memory": f"{max(1024, 256 * cores)}m",
        "spark.sql.shuffle.partitions": str(cores),
        "spark.driver.extraJavaOptions": f"{_JVM_OPTIONS} -Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()}",
    }
    jar = Path(settings.sedona_jar or _FETCHED_JAR)
    if jar.exists():
        properties["spark.driver.extraClassPath"] = str(jar)
    elif settings.sedona_jar:
        raise CitytideError(f"spark.sedona_jar: {jar} does not exist. It should be a copy of {SEDONA_PACKAGE}.")
    elif sedona:
        properties["spark.jars.packages"] = SEDONA_PACKAGE
    return properties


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
