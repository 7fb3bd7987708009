"""What a job is given, and what it hands back."""

import errno
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables.declaration import Metadata
from citytide.storage.commit.manifests import Lineage
from citytide.storage.digests import digest
from citytide.storage.key import load_key
from citytide.storage.privacy.forgotten import Forgotten
from citytide.storage.privacy.scratch import remove_abandoned, scratch_folder
from citytide.storage.reading.listing import S3_VARIABLES
from citytide.storage.store import Store

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Request:
    """What the user asked for, besides bringing the tables up to date."""

    dates: range | None = None  # the only local days, counted from 1970, to make from raw files
    withdrawn: frozenset[str] = frozenset()  # the keys of raw files to take out
    force: bool = False  # make again all that can be


@dataclass(frozen=True)
class Job:
    """The builder makes a copy for each round of each table."""

    config: Config
    store: Store
    request: Request = Request()
    lineage: Lineage = field(default_factory=Lineage)  # of the table that is being built
    made: Mapping[str, Collection[int]] = field(default_factory=dict)  # each input's half days, in earlier rounds
    cleanup: ExitStack | None = None  # closed when the round ends; a lazy DataFrame has no such moment

    @classmethod
    def of(cls, config: Config) -> Job:
        return cls(config, Store(config.output))

    def can_build_on(self, table: str) -> bool:
        manifest = self.store.manifest(table)
        return bool(manifest and self.store.holds(table, manifest.fingerprint))

    def earlier[M: Metadata](self, table: str, kind: type[M]) -> M:
        """The committed table's metadata if it is whole, and otherwise that of an empty one."""
        return self.store.metadata(table, kind) if self.can_build_on(table) else kind()

    def stamp(self, *made_from: Any) -> str:
        """Of a partition. A first version, and tables never forced, add nothing, so release 0.2.0's stamps hold."""
        version = self.lineage["version"]
        forced = filter(None, (self.store.committed(table).forced for table in self.lineage["tables"]))
        return digest(*made_from, *[version] * (version > 1), *forced)

    @cached_property
    def forgotten(self) -> Forgotten:
        return Forgotten.of(self.store)

    def scratch(self) -> Path | None:
        """A private folder for as long as this table takes, if every task runs on this machine."""
        if self.cleanup is None or not re.fullmatch(r"local(\[.*])?", str(self.context.master)):
            return None
        return self.cleanup.enter_context(_scratch(_scratch_parent(self.context)))

    @cached_property
    def key(self) -> bytes:
        return load_key(self.store, create=True)

    @cached_property
    def context(self) -> SparkContext:
        """Started on first use, so that a run with nothing to build starts no JVM."""
        from citytide.jobs.spark.session import has_sedona_jar, spark_context

        context = spark_context(self.config.spark, sedona=has_sedona_jar(self.config.spark) or self._joins_shapes())
        remove_abandoned(_scratch_parent(context))
        if re.search(r'"s3[an]?://', self.config.model_dump_json()):
            _share_s3_settings(context)
        return context

    def _joins_shapes(self) -> bool:
        from citytide.storage.reading import open_input

        config = self.config
        return config.shares_towers or bool(
            config.inputs.labels and {"geometry", "lon"} & open_input(config, "labels").roles
        )

    @cached_property
    def spark(self) -> SparkSession:
        from citytide.jobs.spark.session import spark_session

        return spark_session(context=self.context)


def _scratch_parent(context: SparkContext) -> str | None:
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


def _share_s3_settings(context: SparkContext) -> None:
    """Tasks get the driver's endpoint and keys, unless executors are given their own.

    They travel inside the tasks, like the pseudonym key, so they are in neither Spark's UI nor its event log.
    """
    conf = context.getConf()
    for name in S3_VARIABLES:
        if not conf.contains(f"spark.executorEnv.{name}"):
            context.environment.pop(name, None)
            context.environment.update({name: os.environ[name]} if name in os.environ else {})


@dataclass(frozen=True)
class Progress:
    """Of one dated input, after a round."""

    input: str
    made: range  # half days
    has_more: bool  # this run needs another round
    has_stale: bool  # some days are still stale, perhaps outside the dates asked for


@dataclass(frozen=True)
class Built:
    files: dict[str, int]
    metadata: Metadata = field(default_factory=Metadata)
    progress: Sequence[Progress] = ()
