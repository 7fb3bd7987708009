"""Each method's settings and declaration."""
