"""Kernels on plain arrays: no Spark, no torch."""
