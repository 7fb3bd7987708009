"""Tables as Petastorm datasets."""
