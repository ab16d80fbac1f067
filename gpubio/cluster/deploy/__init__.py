"""Starts and stops schedulers and workers: here, over SSH, or as SLURM jobs."""
