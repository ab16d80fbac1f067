"""Messages advise a command's flags. One who runs a flow needs the keys of its file."""

import re

from pydantic import BaseModel

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*)( (?!(?:to|or|and|if|for|with|in|is|as|a|the)\b|-)[^\s,;)]*[^\s,;).:])?")
_RENAMED = {"keep": "keep_columns"}  # where the flag's name is a key of every flow
_COMMAND = re.compile(r"(gpubio [a-z].*)")  # advice to run one stays as it is


def in_settings(message: str, model: type[BaseModel]) -> str:
    def as_key(flag: re.Match[str]) -> str:
        key = _RENAMED.get(flag[1]) or flag[1].replace("-", "_")
        if (field := model.model_fields.get(key)) is None:
            return flag[0]
        if field.annotation is bool:
            return f"`{key}: true`{flag[2] or ''}"
        return f"`{key}:{flag[2]}`" if flag[2] else f"the setting `{key}`"

    parts = _COMMAND.split(message)
    return "".join(part if number % 2 else _FLAG.sub(as_key, part) for number, part in enumerate(parts))
