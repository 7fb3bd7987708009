"""What a job is given, and what it hands back."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables import FORMAT_VERSION
from citytide.storage.key import load_key
from citytide.storage.privacy.forgotten import Forgotten
from citytide.storage.privacy.scratch import remove_abandoned, scratch_folder
from citytide.storage.reading.listing import S3_VARIABLES
from citytide.storage.store import Store

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession


@dataclass
class Job:
    config: Config
    cleanup: ExitStack | None = None  # closed when the table is built; a lazy DataFrame has no such moment
    dates: range | None = None  # the only local days, counted from 1970, to make from raw files
    withdrawn: set[str] = field(default_factory=set)  # the keys of raw files to take out
    opened: set[str] = field(default_factory=set)  # inputs, in this run
    lineage: dict[str, Any] = field(default_factory=dict)  # of the table that is being built
    redone: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # each input's half days, in this run
    unfinished: bool = False  # the table needs another round
    outdated: bool = False  # some of its days are still stale

    def earlier_facts(self, table: str) -> dict[str, Any]:
        """Of the committed table, if it can be built on."""
        manifest = self.store.manifest(table)
        if manifest and manifest.format_version == FORMAT_VERSION and self.store.holds(table, manifest.fingerprint):
            return manifest.facts
        return {}

    @cached_property
    def forgotten(self) -> Forgotten:
        return Forgotten.of(self.store)

    def scratch(self) -> Path | None:
        """A private folder for as long as this table takes, if every task runs on this machine."""
        if self.cleanup is None or not re.fullmatch(r"local(\[.*])?", str(self.context.master)):
            return None
        return self.cleanup.enter_context(_scratch(_scratch_parent(self.context)))

    @cached_property
    def store(self) -> Store:
        return Store(self.config.output)

    @cached_property
    def key(self) -> bytes:
        return load_key(self.store, create=True)

    @cached_property
    def context(self) -> "SparkContext":
        """Started on first use, so that a run with nothing to build starts no JVM."""
        from citytide.jobs.spark.session import has_sedona_jar, spark_context

        context = spark_context(self.config.spark, sedona=has_sedona_jar(self.config.spark) or self._joins_shapes())
        remove_abandoned(_scratch_parent(context))
        if re.search(r'"s3[an]?://', self.config.model_dump_json()):
            _share_s3_settings(context)
        return context

    def _joins_shapes(self) -> bool:
        from citytide.storage.reading import open_input

        return bool(self.config.inputs.labels and {"geometry", "lon"} & open_input(self.config, "labels").roles)

    @cached_property
    def spark(self) -> "SparkSession":
        from citytide.jobs.spark.session import spark_session

        return spark_session(context=self.context)


def _scratch_parent(context: "SparkContext") -> str | None:
    spark_folders = os.environ.get("SPARK_LOCAL_DIRS") or context.getConf().get("spark.local.dir") or ""
    return spark_folders.split(",")[0] or None


@contextmanager
def _scratch(parent: str | None) -> Iterator[Path]:
    with scratch_folder(parent) as folder:
        try:
            yield folder
        except Exception as error:
            if os.strerror(errno.ENOSPC) not in str(error) or "Cannot write " in str(error):  # the latter: the output's
                raise
            raise CitytideError(
                f"No space left for scratch files in {folder.parent}. "
                "Free some, or set SPARK_LOCAL_DIRS to a larger disk, and run again; what was committed is kept."
            ) from None


def _share_s3_settings(context: "SparkContext") -> None:
    """Tasks get the driver's endpoint and keys, unless executors are given their own.

    They travel inside the tasks, like the pseudonym key, so they are in neither Spark's UI nor its event log.
    """
    conf = context.getConf()
    for name in S3_VARIABLES:
        if not conf.contains(f"spark.executorEnv.{name}"):
            context.environment.pop(name, None)
            context.environment.update({name: os.environ[name]} if name in os.environ else {})


@dataclass(frozen=True)
class Built:
    files: dict[str, int]
    facts: dict[str, Any] = field(default_factory=dict)
