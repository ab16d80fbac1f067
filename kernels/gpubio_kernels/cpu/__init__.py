"""Kernels for any CPU, compiled by Numba from explicit vector code."""
