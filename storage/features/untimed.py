"""Trips without times allow fewer tables and methods, so plans must know before anything is built."""

from citytide.conf.settings import Config
from citytide.storage.reading.listing import file_versions
from citytide.storage.store import Store


def has_untimed_trips(config: Config) -> bool:
    given = config.inputs.trips
    if config.trip_sources[:1] != ["trips"] or not given:
        return False
    if given.path and file_versions(given.path, missing_ok=True):
        from citytide.storage.reading import open_input

        return not {"start", "end"} & open_input(config, "trips").roles
    support = Store(config.output).manifest("support")  # the files are gone, or training runs elsewhere
    return bool(support and support.facts.get("untimed"))
