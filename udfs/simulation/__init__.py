"""The simulator's kernels. Positions are metres east and north of the centre; times are seconds since the start."""
