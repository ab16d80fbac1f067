"""Correlated pairs of genes on the CPU: screened in 16-bit integers, and settled in float64."""
