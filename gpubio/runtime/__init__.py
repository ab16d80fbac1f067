"""This process: its threads and devices, which of them takes a task, and progress."""
