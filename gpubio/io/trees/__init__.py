"""Distance matrices and trees."""
