"""From columns of any type to ids, numbers, times and places."""
