"""What the CPU and CUDA correlation kernels share."""
