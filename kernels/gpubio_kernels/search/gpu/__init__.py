"""Profile search on a GPU."""
