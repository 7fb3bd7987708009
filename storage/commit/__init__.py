"""How a version of a table is written, committed and at last deleted."""
