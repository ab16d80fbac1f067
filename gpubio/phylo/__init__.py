"""DNA distances and trees."""
