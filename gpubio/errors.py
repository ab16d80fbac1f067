"""Errors that are the user's to fix. The command line prints them without a traceback; anything else is a bug."""

from importlib import import_module
from types import ModuleType


class GpubioError(Exception):
    """A job cannot be done as asked: a missing device, an unreachable scheduler, a full disk."""


class InputError(GpubioError, ValueError):
    """An input is not what the job needs. The message names the file, the place and the cause."""

    @classmethod
    def at(cls, source: str, line: int, cause: str) -> "InputError":
        return cls(f"{source}, line {line:,}: {cause}")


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
