"""Submitted to the cluster: writes down what its executors can import, and from where."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from pyspark import SparkContext


def look():
    import geopandas  # noqa: F401

    import citytide.jobs.tables.stays

    mapped = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "python" in line]
    modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    return {
        "host": os.environ["SPARK_LOCAL_IP"],
        "citytide": os.path.realpath(citytide.__file__),
        "places": [os.path.realpath(path) for path in filter(None, [*sys.path, *modules, *mapped])],
        "found": [name for name in ("torch", "mlflow", "sklearn", "pytest", "udfs", "jobs") if find_spec(name)],
    }


if __name__ == "__main__":
    with SparkContext() as context:
        seen = context.parallelize(range(2), 2).barrier().mapPartitions(lambda _: [look()]).collect()
    Path(sys.argv[1]).write_text(json.dumps(seen))
