"""Abundance tables and lists of pairs."""
