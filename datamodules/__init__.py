"""What each rank reads."""
