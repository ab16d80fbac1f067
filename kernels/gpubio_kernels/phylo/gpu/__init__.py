"""Distances on a GPU."""
