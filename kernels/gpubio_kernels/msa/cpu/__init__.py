"""Multiple alignment on the CPU."""
