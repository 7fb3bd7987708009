"""What is stale and why, and the order of the steps."""
