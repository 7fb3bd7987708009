"""Raw inputs as RDDs, and their quality counts."""
