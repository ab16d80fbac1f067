"""This process's part in a cluster, if it has one. Asking never imports ``distributed``."""

import sys
import weakref
from contextlib import suppress
from typing import Any

prepared: "weakref.WeakSet[Any]" = weakref.WeakSet()  # the clients that have sent gpubio's tasks


def running() -> list[Any]:
    """The open clients."""
    with suppress(KeyError, AttributeError):  # another thread may still be importing it
        instances = list(sys.modules["distributed"].Client._instances)
        return [client for client in instances if client.status in ("running", "connecting")]
    return []


def submitting() -> list[Any]:
    """The client, if any, for which this thread is pickling a graph. Dask does that under the client's lock."""
    return [client for client in running() if client._refcount_lock._is_owned()]


def user() -> str:
    import getpass

    with suppress(KeyError, OSError):  # a user without a name
        return getpass.getuser()
    return ""


def current_worker() -> Any:
    """The worker whose task this thread is running, or None."""
    with suppress(KeyError, ValueError, AttributeError):
        return sys.modules["distributed"].get_worker()
    return None
