"""CUDA kernels for DNA distances."""
