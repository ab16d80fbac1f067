"""Any OpenCL device, through pyopencl."""
