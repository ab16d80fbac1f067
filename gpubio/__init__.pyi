# The whole public API. Type checkers read this list, and so does __init__.py.

from . import flow as flow
from . import plot as plot
from ._names.coabundance import *  # noqa: F403
from ._names.hmmer import *  # noqa: F403
from ._names.msa import *  # noqa: F403
from ._names.phylo import *  # noqa: F403
from ._names.search import *  # noqa: F403
from .cluster.connection import connect as connect
from .errors import GpubioError as GpubioError
from .errors import InputError as InputError
from .errors import UsageError as UsageError
from .graph.lazy import Lazy as Lazy
from .graph.map_chunks import map_chunks as map_chunks
from .runtime.timeline import Timeline as Timeline

__version__: str
