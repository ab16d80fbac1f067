"""Earlier names of what `bootstrap` has."""

from gpubio.phylo.bootstrap import branch_keys, finish_tree, resample

__all__ = ["branch_keys", "finish_tree", "resample"]
