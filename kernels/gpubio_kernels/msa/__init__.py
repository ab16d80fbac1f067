"""Kernels for multiple alignment."""
