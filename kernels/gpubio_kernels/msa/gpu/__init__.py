"""Scores of sequence pairs on a GPU."""
