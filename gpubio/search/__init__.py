"""Profile-HMM search: hmmsearch and hmmscan."""
