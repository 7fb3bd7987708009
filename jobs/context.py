"""What a job is given, and what it hands back."""

from dataclasses import dataclass, field
from functools import cached_property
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

    @cached_property
    def store(self) -> Store:
        return Store(self.config.output)

    @cached_property
    def key(self) -> bytes:
        return load_key(self.store, create=True)

    @cached_property
    def context(self) -> "SparkContext":
        """Started on first use, so that a run with nothing to build starts no JVM."""
        from citytide.jobs.session import spark_context

        return spark_context(self.config.spark, sedona=self.config.inputs.labels is not None)

    @cached_property
    def spark(self) -> "SparkSession":
        from citytide.jobs.session import spark_session

        return self.context and spark_session()


@dataclass(frozen=True)
class Built:
    files: dict[str, int]
    facts: dict[str, Any] = field(default_factory=dict)
