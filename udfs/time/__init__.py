"""Local time on arrays."""
