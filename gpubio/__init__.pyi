# The whole public API. Type checkers read this list, and so does __init__.py.

from . import flow as flow
from . import plot as plot
from .cluster.chunks import map_chunks as map_chunks
from .cluster.connection import connect as connect
from .cluster.timeline import Timeline as Timeline
from .coabundance.correlation import correlate as correlate
from .coabundance.correlation import correlation_matrix as correlation_matrix
from .coabundance.groups import Groups as Groups
from .coabundance.groups import species as species
from .coabundance.reading import read_table as read_table
from .coabundance.tables import Table as Table
from .coabundance.writing import write_correlations as write_correlations
from .errors import GpubioError as GpubioError
from .errors import InputError as InputError
from .errors import UsageError as UsageError
from .io.profiles import read_profiles as read_profiles
from .io.sequences import read_sequences as read_sequences
from .msa.api import align as align
from .msa.api import align_batch as align_batch
from .msa.result import MultipleAlignment as MultipleAlignment
from .phylo.alignments import Alignment as Alignment
from .phylo.alignments import alignment as alignment
from .phylo.alignments import read_alignments as read_alignments
from .phylo.distances import distance as distance
from .phylo.distances import read_distances as read_distances
from .phylo.inference import tree as tree
from .phylo.models import DistanceModel as DistanceModel
from .phylo.pairs import close_pairs as close_pairs
from .phylo.trees import Tree as Tree
from .phylo.writing import write_distances as write_distances
from .search.api import hmmscan as hmmscan
from .search.api import hmmsearch as hmmsearch

__version__: str
