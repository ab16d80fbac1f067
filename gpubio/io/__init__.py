"""Text formats, Zarr stores and provenance."""
