"""The Spark session: the caller's if there is one, otherwise a local one tuned for a single machine."""

import atexit
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from pyspark import SparkConf, SparkContext, __version__
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

import citytide.conf
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Spark
from citytide.storage.key import KEY_VARIABLE
from citytide.storage.privacy.scratch import scratch_folder

SEDONA_PACKAGE = "org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1"
FETCHED_JAR = Path.home() / ".ivy2.5.2" / "jars" / "org.apache.sedona_sedona-spark-shaded-4.1_2.13-1.9.1.jar"
_SEDONA_FUNCTIONS = (  # Spark has an ST_GeomFromWKB of its own, for another type
    *("ST_Area", "ST_Buffer", "ST_Collect", "ST_Covers", "ST_Dimension", "ST_GeomFromEWKB", "ST_Intersection"),
    *("ST_UnaryUnion", "ST_Intersects"),
)
CLASS_ARCHIVE = Path(sys.prefix) / "share" / "citytide" / "spark.jsa"  # takes a third off the JVM's start
_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")
_LOCAL_SETTINGS = Path(citytide.conf.__file__).with_name("local.properties")
_KEY_FILE_VARIABLE = "CITYTIDE_KEY_FILE"
_MOST_DYNAMIC_CORES = 512  # a site's ceiling may be far above what a job gets; a large input makes more tasks anyway
_JAVA_REMEDY = "citytide needs Java 25. Install it, or set JAVA_HOME."
_NO_ENVIRONMENT = re.compile(
    r"""No module named '[\w.]+'|Cannot run program "[^"]*python[^"]*"|PYTHON_VERSION_MISMATCH"""
)

warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # only Arrow crosses to Spark


def spark_context(settings: Spark | None = None, sedona: bool = False, archive_to: Path | None = None) -> SparkContext:
    """Return the running context, or start one. `sedona` says that a job will need Sedona's jar.

    Jobs on packed blocks need no more than this, and Spark SQL takes two more seconds to load.
    """
    if SparkContext._active_spark_context:
        return SparkContext._active_spark_context
    settings = settings or Spark()
    if "SPARK_CONNECT_MODE_ENABLED" in os.environ:
        raise CitytideError("This is a Spark Connect session, which has no RDDs. Use a classic one, or spark-submit.")
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        SparkContext._ensure_initialized()
        properties = settings.properties | dict(SparkConf().getAll())  # what spark-submit was given comes first
    else:
        properties = _own_properties(settings, sedona, archive_to) | settings.properties
    conf = SparkConf().setAll([(key, str(value)) for key, value in properties.items()])
    if cores := requested_cores(dict(conf.getAll())):
        conf.setIfMissing("spark.default.parallelism", str(cores))
    try:
        return SparkContext(conf=conf)
    except PySparkRuntimeError:
        _refuse_old_java()
        raise CitytideError(
            "Spark did not start: see its messages above. It needs Java 25 and, once, to fetch Sedona's jar; "
            f"on a closed network, set spark.sedona_jar to a copy of {SEDONA_PACKAGE}."
        ) from None


def spark_session(sedona: bool = False, context: SparkContext | None = None) -> SparkSession:
    context = context or spark_context(sedona=sedona)
    return SparkSession.getActiveSession() or SparkSession(context)


def requested_cores(properties: dict[str, str]) -> int | None:
    """The cores asked of a cluster. Spark counts those that have registered, and when tasks are planned few have."""
    if properties.get("spark.master", "local").startswith("local"):
        return None
    each = int(properties.get("spark.executor.cores", 1))
    if "spark.cores.max" in properties and properties["spark.master"].startswith("spark:"):
        return int(properties["spark.cores.max"])
    if properties.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        most = properties.get("spark.dynamicAllocation.maxExecutors")
        return min(int(most) * each, _MOST_DYNAMIC_CORES) if most else None
    return int(properties.get("spark.executor.instances", 0)) * each or None


@contextmanager
def submitted() -> Iterator[None]:
    """Around a run under spark-submit. A fault in the set-up ends the process with its remedy and status 1."""
    if not (4, 1) <= tuple(map(int, __version__.split(".")[:2])) <= (4, 3):
        sys.exit(f"citytide: this is Spark {__version__}. Submit with the spark-submit of Spark 4.3.")
    if path := os.environ.get(_KEY_FILE_VARIABLE):  # YARN shows a driver's variables in its logs and in Spark's UI
        try:
            os.environ[KEY_VARIABLE] = Path(path).read_text().strip()
        except OSError as error:
            sys.exit(f"citytide: the file in {_KEY_FILE_VARIABLE}: {error.strerror}. Ship it with --files.")
        if not os.environ[KEY_VARIABLE]:
            sys.exit(f"citytide: the file in {_KEY_FILE_VARIABLE} is empty. It should hold the pseudonym key.")
    try:
        yield
    except Exception as error:
        if not (found := _NO_ENVIRONMENT.search(str(error))):
            raise
        sys.exit(
            f"citytide: a node lacks citytide's environment ({found[0]}). Submit with "
            "--archives environment.tar.gz#environment --conf spark.pyspark.python=./environment/bin/python"
        )
    finally:
        # YARN fails an application whose driver never had a context, as in a run with nothing to do.
        if SparkContext._active_spark_context or "SPARK_YARN_STAGING_DIR" in os.environ:
            spark_context().stop()


def _java() -> str:
    home = os.environ.get("JAVA_HOME")
    if java := shutil.which(f"{home}/bin/java" if home else "java"):
        return java
    raise CitytideError(f"JAVA_HOME is {home}, which has no bin/java. {_JAVA_REMEDY}" if home else _JAVA_REMEDY)


def _refuse_old_java() -> None:
    """Asked only once Spark has failed, since it takes a JVM's start."""
    said = subprocess.run([_java(), "-version"], capture_output=True, text=True, check=False).stderr
    if (found := re.search(r'version "(?:1\.)?(\d+)', said)) and int(found[1]) < 17:
        raise CitytideError(f"{_java()} is Java {found[1]}. {_JAVA_REMEDY}") from None


def _own_properties(settings: Spark, sedona: bool, archive_to: Path | None) -> dict[str, str | bool]:
    _java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    local = str(settings.properties.get("spark.master", "local")).startswith("local")
    properties: dict[str, str | bool] = _local_properties(archive_to) if local else {"spark.app.name": "citytide"}
    jar = Path(settings.sedona_jar or FETCHED_JAR)
    if jar.exists():
        properties["spark.driver.extraClassPath" if local else "spark.jars"] = str(jar)
    elif settings.sedona_jar:
        raise CitytideError(f"spark.sedona_jar: {jar} does not exist. It should be a copy of {SEDONA_PACKAGE}.")
    elif sedona:
        properties["spark.jars.packages"] = SEDONA_PACKAGE
    return properties


def _local_properties(archive_to: Path | None) -> dict[str, str | bool]:
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    cores, lines = os.cpu_count() or 1, _LOCAL_SETTINGS.read_text().splitlines()
    archive = f"-XX:ArchiveClassesAtExit={archive_to}" if archive_to else f"-XX:SharedArchiveFile={CLASS_ARCHIVE}"
    return {
        **dict(line.split(maxsplit=1) for line in lines if line.startswith("spark.")),
        "spark.app.name": "citytide",
        "spark.local.dir": _private_scratch(),
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
        "spark.driver.memory": f"{max(1024, 256 * cores)}m",
        "spark.sql.shuffle.partitions": str(cores),
        "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()} -Xlog:disable"
        + (f' "{archive}"' if archive_to or CLASS_ARCHIVE.exists() else ""),
    }


def _private_scratch() -> str:
    """Shuffle files hold people's traces, and Spark would leave them readable by every user of the machine."""
    stack = ExitStack()
    atexit.register(stack.close)
    return str(stack.enter_context(scratch_folder()))


def has_sedona_jar(settings: Spark) -> bool:
    return bool(settings.sedona_jar) or FETCHED_JAR.exists()


def with_sedona(spark: SparkSession) -> SparkSession:
    """Register the functions that we use, and Sedona's spatial joins, on the session once.

    Sedona's own `SedonaContext.create` fails from Spark 4.2 on, as does its Python package. It would also report to
    its makers.
    """
    if spark.catalog.functionExists(_SEDONA_FUNCTIONS[-1]):
        return spark
    jvm, session = cast(Any, spark._jvm), spark._jsparkSession
    try:
        jvm.org.apache.sedona.sql.UDT.UdtRegistrator.registerAll()
    except TypeError:  # how py4j reports a class that is not there
        raise CitytideError(
            f"This Spark session lacks Sedona. Start it with --packages {SEDONA_PACKAGE}, or that jar in --jars."
        ) from None
    registry, experimental = session.sessionState().functionRegistry(), session.experimental()
    joins = jvm.org.apache.spark.sql.sedona_sql.strategy.join.JoinQueryDetector(session)
    getattr(experimental, "extraStrategies_$eq")(experimental.extraStrategies().appended(joins))
    catalog = jvm.org.apache.sedona.sql.UDF.Catalog.expressions()
    names = catalog.mkString("\n").splitlines()  # in one call, where one for each function takes a second
    for name in _SEDONA_FUNCTIONS:
        entry = catalog.apply(next(at for at, own in enumerate(names) if own.startswith(f"({name},")))
        registry.createOrReplaceTempFunction(name, entry._3(), "scala_udf")
    return spark
