"""Profile-HMM search: hmmsearch and hmmscan."""

HMMER_VERSION = "3.4"  # whose flags and formats these are
