"""Sequences and alignments, as text and as stores."""
