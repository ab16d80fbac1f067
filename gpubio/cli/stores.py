"""``gpubio ingest`` and ``gpubio info``: make and inspect stores."""

import json
from pathlib import Path
from typing import Any

import click

from gpubio.cli.coabundance import layout_options


@click.command()
@click.argument("file")
@click.argument("store")
@click.option(
    "--kind",
    type=click.Choice(["sequences", "profiles", "alignment", "table"], case_sensitive=False),
    help="What FILE holds.  [default: by its look; a pipe is taken for sequences]",
)
@layout_options
def ingest(file: str, store: str, kind: str | None, **layout: Any) -> None:
    """Read FILE once into a Zarr STORE, which every command takes in its place."""
    import gpubio
    from gpubio.io.files.output import check_outputs
    from gpubio.io.stores.store import check_replaceable, is_store, read_stamp

    check_outputs([store], [file], also=[".zarr"])
    check_replaceable(store)
    if is_store(file):
        raise click.UsageError(f"{file} is a store of {read_stamp(file)['kind']} already. Copy it like any folder.")
    kind = kind or _guess_kind(file)
    if kind == "alignment":
        gpubio.alignment(file, store=store)
    elif kind == "table":
        gpubio.read_table(file, store=store, **layout)
    else:
        (gpubio.read_profiles if kind == "profiles" else gpubio.read_sequences)(file, store=store)
    click.echo(_describe(store), err=True)


@click.command()
@click.argument("store")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.option("--verify", is_flag=True, help="Also read every chunk, and test its checksum.")
def info(store: str, as_json: bool, verify: bool) -> None:
    """Show what a store holds, its format version, and where it came from."""
    from gpubio.io.stores.store import read_stamp

    if verify:
        from gpubio.io.stores.arrays import verify_chunks

        verify_chunks(store)
    click.echo(json.dumps(read_stamp(store), indent=2) if as_json else _describe(store))


def _guess_kind(file: str) -> str:
    from gpubio.io.files.paths import expanded, is_url
    from gpubio.io.files.source import Source
    from gpubio.io.kinds import kind_of

    if file == "-" or not (is_url(file) or Path(expanded(file)).is_file()):  # a pipe can be read only once
        return "sequences"
    with Source(file) as source:
        return kind_of(source)


def _describe(store: str) -> str:
    from gpubio.io.stores.store import read_stamp

    stamp = read_stamp(store)
    provenance = stamp["provenance"]
    facts = [("kind", stamp["kind"]), ("format version", stamp["format_version"]), *stamp["summary"].items()]
    facts += [
        *provenance["parameters"].items(),
        ("made by", provenance["software"]),
        ("created", provenance["created"]),
    ]
    facts += [("source", " ".join(source.values())) for source in provenance["sources"]]
    shown = [
        (name.replace("_", " "), f"{value:,}" if type(value) is int else value)
        for name, value in facts
        if value is not None
    ]
    width = max(len(name) for name, _ in shown)
    return "\n".join(f"{name:{width}}  {value}" for name, value in shown)
