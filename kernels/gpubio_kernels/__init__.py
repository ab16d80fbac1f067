"""Compute kernels: arrays in, arrays out."""
