"""What several tables are made with."""
