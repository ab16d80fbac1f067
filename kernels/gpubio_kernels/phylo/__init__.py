"""Kernels for distances and trees."""
