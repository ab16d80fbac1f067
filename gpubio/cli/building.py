"""The flags that say how profiles are built, which hmmbuild, phmmer and jackhmmer share."""

from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from gpubio.search.programs.building import BuildOptions


def switch_for(name: str, flag: str, value: str, help: str) -> Any:
    """One of several flags that choose the value of `name`."""
    return click.option(flag, name, flag_value=value, help=help)


def _number(flag: str, help: str, kind: type = float) -> Any:
    return click.option(flag, flag.lstrip("-"), type=kind, metavar="N" if kind is int else "X", help=help)


MATRIX_FLAGS = [
    _number("--popen", "The probability of opening a gap.  [default: 0.02]"),
    _number("--pextend", "And of extending one.  [default: 0.4]"),
    click.option("--mx", "score_matrix", type=str.upper, metavar="NAME", help="Such as PAM70.  [default: BLOSUM62]"),
    _number("--EmL", "The length of the random sequences that calibrate MSV.  [default: 200]", int),
    _number("--EmN", "Their number.  [default: 200]", int),
    _number("--EvL", "As --EmL, for Viterbi.  [default: 200]", int),
    _number("--EvN", "As --EmN, for Viterbi.  [default: 200]", int),
    _number("--EfL", "As --EmL, for Forward.  [default: 100]", int),
    _number("--EfN", "As --EmN, for Forward.  [default: 200]", int),
    _number("--Eft", "The tail of Forward's scores that is fitted.  [default: 0.04]"),
]
BUILD_FLAGS = [
    _number("--fragthresh", "A sequence that spans no more of the alignment is a fragment.  [default: 0.5]"),
    switch_for("weighting", "--wpb", "pb", "Weigh sequences by position, after Henikoff.  [default]"),
    switch_for("weighting", "--wgsc", "gsc", "Or by a tree, after Gerstein, Sonnhammer and Chothia."),
    switch_for("weighting", "--wblosum", "blosum", "Or by clusters."),
    switch_for("weighting", "--wnone", "none", "Or not at all."),
    _number("--wid", "The identity of those clusters.  [default: 0.62]"),
    switch_for("effective_number", "--eent", "entropy", "Count sequences so as to reach an entropy.  [default]"),
    switch_for("effective_number", "--eentexp", "exp", "Or do so by an exponent."),
    switch_for("effective_number", "--eclust", "clust", "Or count their clusters."),
    switch_for("effective_number", "--enone", "none", "Or count them all."),
    _number("--eset", "Or count them as this many."),
    _number("--ere", "The least relative entropy of a node, in bits."),
    _number("--esigma", "And of a whole profile.  [default: 45]"),
    _number("--eid", "The identity of the clusters of --eclust.  [default: 0.62]"),
    switch_for("prior_scheme", "--pnone", "none", "Use no prior."),
    switch_for("prior_scheme", "--plaplace", "laplace", "Or add one to each count."),
]


def build_options(given: dict[str, Any], seed: int) -> "BuildOptions":
    """Takes these flags out of `given`."""
    from dataclasses import fields

    from gpubio.search.programs.building import BuildOptions

    names = {field.name for field in fields(BuildOptions)} - {"seed"}
    chosen = {name: value for name in names if (value := given.pop(name, None)) is not None and value is not False}
    if (count := given.pop("eset", None)) is not None:
        if "effective_number" in chosen:
            raise click.UsageError("--eset cannot be given with another way to count sequences.")
        chosen["effective_number"] = count
    if chosen.get("prior_scheme") == "none":
        chosen["prior_scheme"] = None
    return BuildOptions(**chosen, seed=seed)
