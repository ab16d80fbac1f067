"""The options that one alignment and a batch share."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from gpubio.errors import UsageError
from gpubio.graph.work import Placement

Preset = Literal["default", "accurate", "clustalw"]
AlphabetName = Literal["protein", "DNA", "RNA"]
RowOrder = Literal["input", "tree"]
AlignmentFormat = Literal["fasta", "clustal", "phylip", "nexus", "msf", "pir", "stockholm"]
PRESETS = get_args(Preset)


def choice(name: str, value: Any, known: Any) -> Any:
    """The one of a `Literal`'s values that `value` is, in any letter case."""
    for each in get_args(known):
        if str(value).lower() == each.lower():
            return each
    raise UsageError(f"the {name} must be one of {', '.join(get_args(known))}, not {value!r}.")


@dataclass(frozen=True)
class AlignOptions:
    preset: Preset
    alphabet: AlphabetName | None
    order: RowOrder
    adjust_direction: bool
    placement: Placement

    @classmethod
    def checked(
        cls, preset: str, alphabet: str | None, order: str, adjust_direction: bool, placement: Placement
    ) -> "AlignOptions":
        kind = choice("alphabet", alphabet, AlphabetName) if alphabet else None
        return cls(
            choice("preset", preset, Preset), kind, choice("order", order, RowOrder), adjust_direction, placement
        )

    @property
    def recipe(self) -> tuple[Any, ...]:
        """All of them that a result depends on."""
        return self.preset, self.alphabet, self.order, self.adjust_direction
