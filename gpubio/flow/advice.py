"""Messages advise a command's flags. One who runs a flow needs the keys of its file."""

import re

from pydantic import BaseModel

_VALUE = r"'[^']*'|(?!(?:to|or|and|if|for|with|in|is|as|a|the)(?![\w,-])|-)[^\s;)]*[^\s,;).:]"
_FLAG = re.compile(rf"(?<![\w-])--([a-z][a-z-]*)( (?:{_VALUE}))?")
_RENAMED = {"keep": "keep_columns", "genes-in-rows": "no_samples_in_rows"}  # keep is a key of every flow
_COMMAND = re.compile(r"(gpubio [a-z].*)")  # advice to run one stays as it is


def in_settings(message: str, model: type[BaseModel]) -> str:
    def as_key(flag: re.Match[str]) -> str:
        key = _RENAMED.get(flag[1]) or flag[1].replace("-", "_")
        is_on, key = not key.startswith("no_"), key.removeprefix("no_")
        if (field := model.model_fields.get(key)) is None:
            return flag[0]
        if field.annotation in (bool, bool | None):
            return f"`{key}: {str(is_on).lower()}`{flag[2] or ''}"
        return f"`{key}:{flag[2]}`" if flag[2] else f"the setting `{key}`"

    parts = _COMMAND.split(message)
    return "".join(part if number % 2 else _FLAG.sub(as_key, part) for number, part in enumerate(parts))
