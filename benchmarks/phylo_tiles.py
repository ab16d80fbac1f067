"""What the distance kernels take for one tile, for timing and testing them without a graph."""

from typing import Any

import gpubio
from gpubio.phylo import tasks
from gpubio.phylo.columns import Scheme
from gpubio.phylo.options import for_alphabet
from gpubio.phylo.results import chunks_of


def tile_inputs(model: gpubio.DistanceModel, *parts: Any) -> tuple[list[Any], Scheme]:
    """A block for each part of an alignment, and the scheme of the whole."""
    held = [chunks_of(gpubio.alignment(part)) for part in parts]
    rows, alphabet = [[chunks.load(index) for index in range(len(chunks))] for chunks in held], held[0].alphabet
    census = [tasks.count_letters(own, held[0].sites, alphabet) for own in rows]
    sequences = sum(len(chunks.names) for chunks in held)
    columns = tasks.survey_columns(census, sequences, for_alphabet(model, alphabet), alphabet)
    return [columns.comparison().block(own) for own in rows], columns.scheme()
