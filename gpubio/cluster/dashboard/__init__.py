"""gpubio's page on Dask's dashboard."""
