"""Committed feature tables as arrays, for the methods and the report."""
