"""Heavy sequence analyses as lazy Dask graphs, on all of a lab's GPUs, CPUs and ARM boards at once."""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use: the scientific stack takes seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
