"""Every table, and the step that makes it. Times are instants, coordinates WGS84, region ids strings."""

from citytide.conf.tables import aggregates, places, records

FORMAT_VERSION = 2

# By the name of each of its tables, and after the steps that it needs.
STEPS = {name: step for step in (*records.STEPS, *places.STEPS, *aggregates.STEPS) for name in step.names}
TABLES = {table.name: table for step in STEPS.values() for table in step.tables}
SCHEMAS = {name: table.schema for name, table in TABLES.items()}


def folder_of(table: str) -> str:
    """Where the table lies under `output`."""
    return f"{'private' if TABLES[table].is_private else 'features'}/{table}"
