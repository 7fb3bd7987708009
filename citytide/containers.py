"""A driver in a cluster's container loses the container's files when it ends."""

import os
from pathlib import Path

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config


def require_lasting_output(config: Config) -> None:
    if "://" not in config.output and (cluster := _deleted_by(Path(config.output))):
        raise CitytideError(
            f"output {config.output} lies in the driver's container, and {cluster} deletes that when the job ends. Set "
            "`output` to a URI such as hdfs:///data/city, or to the full path of a folder that every node mounts."
        )


def _deleted_by(output: Path) -> str | None:
    if {"CONTAINER_ID", "SPARK_YARN_STAGING_DIR"} & os.environ.keys():
        own = [str(Path.cwd()), *filter(None, os.environ.get("LOCAL_DIRS", "").split(","))]
        return "YARN" if any(output.is_relative_to(Path(folder).resolve()) for folder in own) else None
    if {"KUBERNETES_SERVICE_HOST", "SPARK_DRIVER_BIND_ADDRESS"} <= os.environ.keys():  # Spark sets it in a driver's pod
        is_mounted = any(os.path.ismount(folder) for folder in (output, *output.parents) if folder.name)
        return None if is_mounted else "Kubernetes"
    return None
