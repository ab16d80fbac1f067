"""Heavy sequence analyses as lazy Dask graphs, on all of a lab's GPUs, CPUs and ARM boards at once."""

import re
from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use: the scientific stack takes seconds to load.
_names: dict[str, list[str]] = {}
for _stub in (Path(__file__).with_suffix(".pyi"), *Path(__file__).with_name("_names").glob("*.pyi")):
    for _module, _name in re.findall(r"^from (?:gpubio)?\.(\S+) import [(\s]*(\w+) as", _stub.read_text(), re.M):
        _names.setdefault(_module, []).append(_name)
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["flow", "plot"], _names)
