"""Reading inputs and committing tables."""
