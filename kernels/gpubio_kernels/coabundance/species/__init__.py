"""Kernels that turn correlated pairs into groups of genes, and test genes against a species."""
