"""Trips without times allow fewer tables and methods, so plans must know before anything is built."""

from citytide.conf.settings import METHODS, Config
from citytide.conf.tables.aggregates import SupportMetadata
from citytide.storage.reading.listing import file_versions
from citytide.storage.store import Store


def has_untimed_trips(config: Config) -> bool:
    given = config.inputs.trips
    if config.trip_sources[:1] != ["trips"] or not given:
        return False
    if given.path and file_versions(given.path, missing_ok=True):
        from citytide.storage.reading import open_input

        return not {"start", "end"} & open_input(config, "trips").roles
    store = Store(config.output)  # the files are gone, or training runs elsewhere
    return bool(store.manifest("support")) and store.metadata("support", SupportMetadata).untimed


def tables_read(config: Config, name: str) -> list[str]:
    """By that method, in this city."""
    method, inputs = METHODS[name], config.inputs
    has_labels = inputs.labels or (method.needs_labels and not config.models.get(name))
    is_timed = not method.if_timed or inputs.signalling or inputs.flows or not has_untimed_trips(config)
    tables = [table for table in method.tables(config) if is_timed or table not in method.if_timed]
    return [*tables, *["labels"] * bool(has_labels)]
