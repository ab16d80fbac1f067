"""Profile search on the CPU: `filters.filter_pairs`, then `domains.find_hits`."""
