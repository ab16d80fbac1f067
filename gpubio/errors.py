"""Errors that are the user's to fix. The command line prints them without a traceback; anything else is a bug."""

import re
from importlib import import_module
from types import ModuleType

_LONGEST_MESSAGE = 2000


class GpubioError(Exception):
    """A job cannot be done as asked: a missing device, an unreachable scheduler, a full disk."""


class InputError(GpubioError, ValueError):
    """An input is not what the job needs. The message names the file, the place and the cause."""

    def __init__(self, message: str) -> None:
        # Messages quote the input, which can hold a name of megabytes, or codes that a terminal would obey.
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 4 :]}"
        super().__init__(re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda code: repr(code[0])[1:-1], message))

    @classmethod
    def at(cls, source: str, line: int, cause: str) -> "InputError":
        """`line` counts from 1, and is 0 for what does not come from a text file."""
        return cls(f"{source}, line {line:,}: {cause}" if line else f"{source}: {cause}")


class UsageError(GpubioError, ValueError):
    """An option has an impossible value, or contradicts another."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise GpubioError(
            f"{purpose} needs {module}, which is not installed. In gpubio's folder, run: pip install '.[{extra}]'"
        ) from error
