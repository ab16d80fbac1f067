"""Correlated pairs of genes on a GPU."""
