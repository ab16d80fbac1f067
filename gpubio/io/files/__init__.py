"""Reading and writing files of any kind."""
