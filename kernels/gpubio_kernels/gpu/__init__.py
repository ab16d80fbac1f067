"""The device interface that launches kernels, with CUDA and OpenCL behind it."""
