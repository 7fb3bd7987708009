"""Typed settings, the roles of each input and the schema of each table."""
