"""Trips without times, and flows in one direction, allow less, so plans must know before anything is built."""

from citytide.conf.settings import METHODS, Config
from citytide.conf.tables.aggregates import SupportMetadata
from citytide.conf.tables.records import FLOW_CHANNELS, HourlyMetadata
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


def lacking_direction(config: Config, name: str) -> str | None:
    """What a method that works on net flows would need."""
    given = config.inputs.flows
    if not (METHODS[name].needs_net_flows and given) or config.curves_table == "people_present":
        return None
    if given.path and file_versions(given.path, missing_ok=True):
        from citytide.storage.reading import open_input

        channels = set(open_input(config, "flows").roles)
    else:
        store = Store(config.output)
        channels = set(store.metadata("flows", HourlyMetadata).channels if store.manifest("flows") else FLOW_CHANNELS)
    return None if channels >= set(FLOW_CHANNELS) else "presence, or flows with both `arrivals` and `departures`"


def tables_read(config: Config, name: str) -> list[str]:
    """By that method, in this city."""
    method, inputs = METHODS[name], config.inputs
    has_labels = inputs.labels or (method.needs_labels and not config.models.get(name))
    is_timed = not method.if_timed or inputs.signalling or inputs.flows or not has_untimed_trips(config)
    timed = set(method.if_timed) - ({"region_weeks"} if inputs.presence else set())
    tables = [table for table in method.tables(config) if is_timed or table not in timed]
    return [*tables, *["labels"] * bool(has_labels)]
