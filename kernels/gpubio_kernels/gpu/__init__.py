"""CUDA kernels and the device interface that launches them. Only `card` and `nvrtc` import CuPy."""
