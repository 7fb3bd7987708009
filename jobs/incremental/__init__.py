"""Building on what is stored: the index of raw files, the planner of rounds, and partitions."""
