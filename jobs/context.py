"""What a job is given, and what it hands back."""

import os
import re
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citytide.conf.settings import Config
from citytide.storage.key import load_key
from citytide.storage.store import Store

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession


@dataclass
class Job:
    config: Config
    cleanup: ExitStack | None = None  # closed when the table is built; a lazy DataFrame has no such moment

    def scratch(self) -> Path | None:
        """A private folder for as long as this table takes, if every task runs on this machine."""
        if self.cleanup is None or not re.fullmatch(r"local(\[.*])?", str(self.context.master)):
            return None
        spark_folders = os.environ.get("SPARK_LOCAL_DIRS") or self.context.getConf().get("spark.local.dir") or ""
        parent = spark_folders.split(",")[0] or None
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="citytide-", dir=parent)))

    @cached_property
    def store(self) -> Store:
        return Store(self.config.output)

    @cached_property
    def key(self) -> bytes:
        return load_key(self.store, create=True)

    @cached_property
    def context(self) -> "SparkContext":
        """Started on first use, so that a run with nothing to build starts no JVM."""
        from citytide.jobs.session import has_sedona_jar, spark_context

        return spark_context(self.config.spark, sedona=has_sedona_jar(self.config.spark) or self._joins_shapes())

    def _joins_shapes(self) -> bool:
        from citytide.storage.reading import open_input

        return bool(self.config.inputs.labels and {"geometry", "lon"} & open_input(self.config, "labels").roles)

    @cached_property
    def spark(self) -> "SparkSession":
        from citytide.jobs.session import spark_session

        return spark_session(context=self.context)


@dataclass(frozen=True)
class Built:
    files: dict[str, int]
    facts: dict[str, Any] = field(default_factory=dict)
