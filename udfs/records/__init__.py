"""From raw records to clean traces."""
