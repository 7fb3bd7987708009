"""What must not be published, or kept."""
