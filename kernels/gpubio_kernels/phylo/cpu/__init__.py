"""CPU kernels for DNA distances and trees."""
