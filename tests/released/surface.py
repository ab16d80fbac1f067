"""Lists what a program may use of gpubio: names, attributes, arguments, flags and the keys of flow files.

``python tests/released/surface.py > tests/released/VERSION.txt``, in a release's environment, records that release.
"""

import inspect
import re
from importlib import import_module
from importlib.metadata import entry_points

import click

import gpubio
from gpubio.cli import root
from gpubio.flow.flowfile import Common
from gpubio.search import examples

FLOWS = [entry.name for entry in entry_points(group="gpubio.flows")]


def returned():
    """An object of each type that users receive without naming it."""
    lazy = gpubio.hmmsearch(examples.PROFILE_FILES[0], {"a": "MKV"})
    aligning = gpubio.align({"a": "ACGT", "b": "ACT", "c": "AGT"})
    yield "hmmsearch()", lazy
    yield "hmmsearch().compute()", lazy.compute()
    yield "align()", aligning
    yield "tree()", gpubio.tree({"a": "ACGTA", "b": "ACGTT", "c": "ACGAT"})
    yield "map_chunks()", gpubio.map_chunks(len, [])
    yield "read_profiles()", gpubio.read_profiles(examples.PROFILE_FILES[0])
    yield "read_sequences()", gpubio.read_sequences(examples.PROTEOME)
    yield "align().compute()", aligning.compute()


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) or each.name.startswith("_") or each.name == "self":
            continue
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{name}({each.name}=)"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name}({place}: {each.name})"
        if isinstance(each.default, str | int | float):
            yield f"{name}({each.name}={each.default!r})"


def members(name, thing):
    yield name
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from arguments(name, thing)
    elif not isinstance(thing, property | str | int | float) and name.count(".") < 3:
        kind = thing if inspect.isclass(thing) else type(thing)
        ours = [base for base in kind.__mro__ if base.__module__.startswith(("gpubio", "dask"))]
        own = [
            *(each for base in ours for each in vars(base)),
            *(() if kind is thing else getattr(thing, "__dict__", ())),
        ]
        for each in own if ours else ():
            if re.fullmatch(r"(?!model_)[a-z]\w*|__(len|iter|getitem|contains|enter)__", each):
                yield f"{name}.{each}"
                if inspect.isfunction(method := getattr(kind, each, None)) or inspect.ismethod(method):
                    yield from arguments(f"{name}.{each}", method)


def flags(name, command):
    for each in command.params:
        for flag in [*each.opts, *each.secondary_opts] if isinstance(each, click.Option) else ():
            yield f"{name} {flag}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield f"{name} {each}"
            yield from flags(f"{name} {each}", command.get_command(context, each))


def surface():
    for module in (gpubio, gpubio.flow, gpubio.plot):
        for name in set(module.__all__) - {"flow", "plot"}:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for name, thing in returned():
        yield from members(name, thing)
    yield from (f"gpubio.search.examples.{name}" for name in ("PROFILE_FILES", "PROTEOME") if hasattr(examples, name))
    yield from flags("$ gpubio", root)
    for flow in FLOWS:
        settings = import_module(f"gpubio_flows.{flow.replace('-', '_')}").Settings
        yield from (f"flow {flow}: {key}" for key in (*settings.model_fields, *Common.model_fields))


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
