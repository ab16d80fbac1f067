"""What all Zarr stores share."""
