"""Writes a flow's example: its data, and a file that shows every setting."""

from pathlib import Path
from typing import Any

import yaml
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from gpubio.errors import GpubioError
from gpubio.flow.catalogue import Flow
from gpubio.flow.flowfile import Common
from gpubio.io.files.output import reporting_write_errors
from gpubio.io.files.scratch import partial


def write_example(flow: Flow, name: str, folder: Path) -> Path:
    """Make `folder`, and return the flow file in it. `name` is what that file calls the flow."""
    if folder.exists():
        raise GpubioError(f"{folder}: this exists, so the example is not written.")
    with reporting_write_errors(folder), partial(folder.absolute(), folder=True) as unfinished:
        values = {"flow": name} | getattr(flow.module, "example", lambda _: {})(unfinished)
        fields = {"flow": Common.model_fields["flow"]} | flow.settings.model_fields | Common.model_fields
        entries = [_entry(key, field, values) for key, field in fields.items()]
        (unfinished / f"{flow.name}.yaml").write_text("\n".join([f"# {flow.summary}\n", *entries]), encoding="utf-8")
        unfinished.rename(folder)
    return folder / f"{flow.name}.yaml"


def _entry(key: str, field: FieldInfo, values: dict[str, Any]) -> str:
    """A setting under its description. One that has its default is commented out."""
    about = "".join(f"# {line}\n" for line in (field.description or "").splitlines())
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    value = to_jsonable_python(values.get(key, default))
    text = "" if value is None else yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1]
    return f"{about}{'' if key in values or field.is_required() else '# '}{key}: {text}".rstrip() + "\n"
