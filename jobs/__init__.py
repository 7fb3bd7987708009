"""Spark and Sedona jobs, one module per table."""
