"""Correlated pairs of genes on tensor cores."""
