"""Reads a YAML file of settings and checks it against a pydantic model, with the line of each mistake."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from gpubio.errors import InputError, UsageError
from gpubio.io.files.source import Source, decode

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]  # the keys and positions that lead to a value
ABSENT = "absent_input"  # the type of the errors that time alone can mend
_LARGEST = 4 << 20
# Text pasted from a page or a mail has no-break spaces where YAML needs plain ones. Those within a value are kept.
_BLANK = "[ \xa0\u2007\u202f]"
_SYNTAX_BLANKS = re.compile(rf"(?:^|(?<=[-:,\[{{])){_BLANK}+|{_BLANK}+(?=[#:\]}}]|$)", re.MULTILINE)


class AbsentInputs(InputError):
    """The file is sound, but an input that it names is not there now."""


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for each setting to convert, where YAML would take 007 for 7 and "no" for false."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        first: [pair for pair in pairs if pair[0].endswith(":null")]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass(frozen=True)
class Document:
    """The keys of a file, unchecked."""

    name: str  # as the user gave it
    values: dict[str, Any]
    lines: dict[Place, int]
    overridden: frozenset[str] = frozenset()

    @classmethod
    def read(cls, name: str, example: str) -> "Document":
        """`example` says what such a file looks like."""
        with Source(name) as source:
            data = b""
            for block in source.blocks():
                if len(data := data + block) > _LARGEST:
                    raise InputError(f"{name}: this is too large to be a file of settings.")
        try:
            loader = _Loader(_SYNTAX_BLANKS.sub(lambda blanks: " " * len(blanks[0]), decode(data)))
            if not isinstance(root := loader.get_single_node(), yaml.MappingNode):
                raise InputError(f"{name}: {example}")
            lines = _lines(name, root)
            return cls(name, {str(key): value for key, value in loader.construct_document(root).items()}, lines)
        except yaml.MarkedYAMLError as error:
            hint = " Put a value that starts with * in quotes." if "alias" in f"{error.context} {error.problem}" else ""
            line = min(error.problem_mark.line + 1, data.count(b"\n")) if error.problem_mark else 1
            raise InputError.at(name, line, f"this is not valid YAML: {error.problem}.{hint}") from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{name}: this is not valid YAML: {str(error).splitlines()[0]}.") from None

    def with_overrides(self, assignments: Collection[str]) -> "Document":
        """Each is ``key=value``. A value is taken as it stands, unless it is a list in brackets."""
        given: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, value = (part.strip() for part in assignment.partition("="))
            if not (key and equals):
                raise UsageError(f"--set takes key=value, not {assignment!r}.")
            try:
                given[key] = yaml.load(value, _Loader) if value[:1] in ("", "[", "{") else value
            except yaml.YAMLError:
                raise UsageError(f"--set {key}: {value!r} is not a list such as [a, b].") from None
        return replace(self, values=self.values | given, overridden=frozenset(given))

    def check(self, model: type[M], values: dict[str, Any], context: Any = None, others: Collection[str] = ()) -> M:
        """Raises `AbsentInputs` if nothing else is wrong. `others` are the file's keys that are not the model's."""
        try:
            return model.model_validate(values, context=context)
        except ValidationError as error:
            by_place: dict[Place, list[Any]] = {}  # a value that fits no side of a union has an error for each
            for mistake in error.errors(include_url=False):
                by_place.setdefault(_place(mistake, values), []).append(mistake)
            by_place = {at: [x for x in found if x["type"] == ABSENT] or found for at, found in by_place.items()}
            absent = all(found[0]["type"] == ABSENT for found in by_place.values())
            ordered = sorted(by_place, key=lambda place: self._line(place) or _LARGEST)
            causes = (self.at(place, _describe(place, by_place[place], model, others)) for place in ordered)
            raise (AbsentInputs if absent else InputError)("\n".join(dict.fromkeys(causes))) from None

    def at(self, place: Place, cause: str) -> str:
        if place and place[0] in self.overridden:
            return f"--set {place[0]}: {cause}"
        return f"{self.name}, line {line}: {cause}" if (line := self._line(place)) else f"{self.name}: {cause}"

    def _line(self, place: Place) -> int:
        return next((self.lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in self.lines), 0)


def _lines(name: str, root: yaml.Node) -> dict[Place, int]:
    lines: dict[Place, int] = {}
    stack: list[tuple[Place, yaml.Node]] = [((), root)]
    seen = set()  # an alias leads to a node again
    while stack:
        above, node = stack.pop()
        if isinstance(node, yaml.ScalarNode) or id(node) in seen:
            continue
        seen.add(id(node))
        for number, entry in enumerate(node.value):
            first, value = entry if isinstance(node, yaml.MappingNode) else (entry, entry)
            place, line = (*above, number if first is value else str(first.value)), first.start_mark.line + 1
            if place in lines:
                raise InputError.at(name, line, f"{place[-1]} is already set, on line {lines[place]}.")
            lines[place] = line
            stack.append((place, value))
    return lines


def _place(mistake: Any, values: Any) -> Place:
    """Pydantic's location, without the names of a union's sides."""
    place: list[str | int] = []
    for step in mistake["loc"]:
        if isinstance(values, dict) and (step in values or mistake["type"] == "missing"):
            values = values.get(step)
        elif isinstance(values, list) and isinstance(step, int) and step < len(values):
            values = values[step]
        else:
            continue
        place.append(step)
    return tuple(place)


def _fields(model: Any, place: Place) -> dict[str, Any]:
    """Those of the model that stands at `place` within `model`, by the names that a file gives them."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for number, step in enumerate(place):
        if step in fields:
            kinds = (fields[step].annotation, *get_args(fields[step].annotation))
            inner = next((kind for kind in kinds if hasattr(kind, "model_fields")), None)
            return _fields(inner, place[number + 1 :]) if inner else {}
    return fields


def _describe(place: Place, mistakes: list[Any], model: type[BaseModel], others: Collection[str]) -> str:
    first, beside = mistakes[0], _fields(model, place[:-1])
    key = next((step for step in reversed(place) if isinstance(step, str)), "")
    if first["type"] == "extra_forbidden":
        known = [*beside, *(others if len(place) == 1 else ())]
        close = difflib.get_close_matches(key, known, 1)
        return f'there is no setting "{key}". ' + (f"Is it {close[0]}?" if close else f"There are: {', '.join(known)}.")
    if first["type"] == "missing":
        return f"{key} is missing. {(key in beside and beside[key].description) or ''}".strip()
    if first["type"] in ("value_error", "assertion_error", ABSENT):
        cause = str(first["ctx"].get("error") or first["msg"]).rstrip(".")
        return f"{key}{' ' if cause.startswith('must be ') else ': '}{cause}." if key else f"{cause}."
    if first["type"] in ("model_type", "tuple_type"):
        shape = "`key: value` lines" if first["type"] == "model_type" else "a list, with a dash before each entry"
        return f"{'each entry of ' * isinstance(place[-1], int)}{key} must be {shape}."
    wanted = ", or ".join(mistake["msg"].removeprefix("Input should be ").split(", unable")[0] for mistake in mistakes)
    given = "nothing" if first["input"] is None else f"{first['input']!r:.60}"
    if first["msg"].startswith("Input should be "):
        return f"{key} must be {wanted}, not {given}."
    return f"{key}: {wanted}; it is {given}."
