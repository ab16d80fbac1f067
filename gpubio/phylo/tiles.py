"""Earlier names, for the tests of the GPU kernels."""

from typing import Any

from gpubio.phylo import tasks
from gpubio.phylo.options import for_alphabet
from gpubio.phylo.results import chunks_of
from gpubio.phylo.tasks import compute_tile

__all__ = ["Tiling", "compute_tile"]


class Tiling:
    def __init__(self, rows: Any, _: None, model: Any, __: Any) -> None:
        census = tasks.count_letters(chunks_of(rows).content, rows.sites, rows.alphabet)  # type: ignore[arg-type]
        self.sites = tasks.survey_columns([census], len(rows), for_alphabet(model, rows.alphabet), rows.alphabet)
        self.scheme = self.sites.scheme()
