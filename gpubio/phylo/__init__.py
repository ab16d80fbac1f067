"""Distances between aligned sequences, and trees."""
