"""Text that Python or pyhmmer would read or write far slower, and on one thread at a time."""
