"""What plans are made of: tasks, the lazy collection, tiles, resuming and ordered output."""
