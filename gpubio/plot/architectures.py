"""Domain architectures."""

from collections import defaultdict
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from gpubio.plot import canvas

_COLUMNS = ("sequence", "sequence_length", "profile", "env_from", "env_to", "score")
_ROW = 0.28  # inches
_NAMED_ROWS = 120
_OVERLAP = 0.5  # of the shorter of two domains: with more in common, only the better is drawn


class _Domain(NamedTuple):
    start: int  # from 0
    end: int
    profile: str


class _Protein(NamedTuple):
    name: str
    length: int
    domains: list[_Domain]


def domains(results: Any, *, limit: int = 30, group: bool = True, title: str | None = None) -> Figure:
    """Draw each sequence to scale, with the envelopes of its domains.

    Of two domains that share more than half of the shorter, the one with the higher score is drawn.

    Parameters
    ----------
    results
        A search, of which the domains that pass the inclusion thresholds are drawn. Or any rows of its `domains` table.
    limit
        The most rows to draw.
    group
        Draw one sequence for each order of domains, the commonest order first. If false, draw each, as they come.
    """
    canvas.check_limit(limit)
    results = canvas.computed(results)
    frame = canvas.frame_of(results, "domains", _COLUMNS, "a search or its table of domains")
    proteins = _proteins(frame if frame is results else frame[frame.included])
    if not proteins:
        return canvas.blank(title, "No domains were found.")

    caption = canvas.part_of(min(limit, len(proteins)), len(proteins), "sequence")
    kinds = [[protein] for protein in proteins]
    if group:
        alike = defaultdict(list)
        for protein in proteins:
            alike[tuple(domain.profile for domain in protein.domains)].append(protein)
        kinds = sorted(alike.values(), key=lambda members: (-len(members), -len(members[0].domains)))
        caption = f"{canvas.part_of(min(limit, len(kinds)), len(kinds), 'architecture')} in "
        caption += canvas.counted(len(proteins), "sequence")
    kinds = kinds[:limit]
    shown = [sorted(members, key=lambda protein: protein.length)[len(members) // 2] for members in kinds]
    labels = [
        f"{canvas.shortened(protein.name, 34)} (+{len(members) - 1:,})" if members[1:] else protein.name
        for protein, members in zip(shown, kinds, strict=True)
    ]

    figure = canvas.picture(1.1 + _ROW * min(len(shown), _NAMED_ROWS) + 0.3 * bool(title))
    axes = figure.add_subplot()
    colours = canvas.colours_of(domain.profile for protein in shown for domain in protein.domains)
    _draw(axes, shown, colours)
    if len(shown) <= _NAMED_ROWS:
        canvas.name_ticks(axes.yaxis, labels)
        _name_domains(axes, shown, colours, canvas.full_width() - 0.3 - canvas.inches_of(labels))
    canvas.add_legend(figure, colours)
    return canvas.finished(figure, title, caption)


def _proteins(frame: Any) -> list[_Protein]:
    found: dict[tuple[Any, int], list[tuple[float, _Domain]]] = defaultdict(list)
    for name, length, profile, first, last, score in zip(*(frame[name].tolist() for name in _COLUMNS), strict=True):
        found[name, length].append((-score, _Domain(first - 1, last, str(profile))))
    proteins = []
    for (name, length), scored in found.items():
        kept: list[_Domain] = []
        for _, domain in sorted(scored):
            if not any(_clash(domain, other) for other in kept):
                kept.append(domain)
        proteins.append(_Protein(str(name), length, sorted(kept)))
    return proteins


def _clash(one: _Domain, other: _Domain) -> bool:
    shared = min(one.end, other.end) - max(one.start, other.start)
    return shared > _OVERLAP * min(one.end - one.start, other.end - other.start)


def _draw(axes: Axes, proteins: list[_Protein], colours: dict[str, str]) -> None:
    lengths = [protein.length for protein in proteins]
    axes.hlines(range(len(proteins)), 0, lengths, color="grey", linewidth=min(1.5, 300 / len(proteins)), zorder=1)
    placed = [(row, domain) for row, protein in enumerate(proteins) for domain in protein.domains]
    boxes = [[(d.start, y - 0.35), (d.end, y - 0.35), (d.end, y + 0.35), (d.start, y + 0.35)] for y, d in placed]
    fills = [colours[domain.profile] for _, domain in placed]
    outline = 0.5 if len(proteins) <= _NAMED_ROWS else 0
    axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="#333333", linewidths=outline, zorder=2))
    axes.set(xlim=(-0.01 * max(lengths), 1.01 * max(lengths)), ylim=(len(proteins) - 0.4, -0.6), yticks=[])
    axes.set_xlabel("residues")
    axes.spines[["top", "right", "left"]].set_visible(False)


def _name_domains(axes: Axes, proteins: list[_Protein], colours: dict[str, str], inches: float) -> None:
    """In each box that has room. A grey one, which the legend does not name, is named beside its sequence."""
    scale = inches / axes.get_xlim()[1]
    for row, protein in enumerate(proteins):
        unnamed = []
        for start, end, profile in protein.domains:
            if canvas.inches_of([profile]) + 0.04 < (end - start) * scale:
                red, green, blue = to_rgb(colours[profile])
                colour = "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "white"
                style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "color": colour}
                axes.text((start + end) / 2, row, canvas.shortened(profile), fontsize=canvas.FONT - 1, **style)
            elif colours[profile] == canvas.GREY:
                unnamed.append(profile)
        beside = canvas.shortened(", ".join(dict.fromkeys(unnamed)))
        if beside and canvas.inches_of([beside]) < inches - protein.length * scale:
            axes.text(protein.length + 0.08 / scale, row, beside, fontsize=canvas.FONT - 1, va="center_baseline")
