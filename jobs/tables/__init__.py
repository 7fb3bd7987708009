"""One module for each step that writes tables. None imports another."""
