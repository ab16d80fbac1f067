"""Text for long reports, which Python would format on one thread while the rest of the machine waits."""
