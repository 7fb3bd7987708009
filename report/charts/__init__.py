"""Figures and printed maps."""
