"""The Spark session, the shuffle, and tables as RDDs and DataFrames."""
