"""Plain, slow versions of the kernels. They share no code with them, and serve as the oracle."""
