"""NVIDIA GPUs, through their driver and NVRTC."""
