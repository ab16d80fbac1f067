"""A scheduler's address, and a first knock at it that tells why a connection fails. Dask would only time out."""

import socket
import ssl
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from gpubio.errors import GpubioError, UsageError

if TYPE_CHECKING:
    from distributed import Security

    from gpubio.cluster.security import Role

DEFAULT_PORT = 8786
_KNOCK = 10.0  # seconds


class Unreachable(GpubioError):
    """Nothing answers at the address, which may change."""


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    encrypted: bool = False

    @classmethod
    def parse(cls, text: str, encrypted: bool = False) -> "Address":
        """`encrypted` settles the scheme if `text` has none."""
        try:
            parts = urlsplit(text if "://" in text else f"{'tls' if encrypted else 'tcp'}://{text}")
            if parts.scheme in ("tcp", "tls") and parts.hostname and parts.path in ("", "/"):
                return cls(parts.hostname, parts.port or DEFAULT_PORT, parts.scheme == "tls")
        except ValueError:
            pass
        raise UsageError(f"{text}: a scheduler's address is HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT.")

    def __str__(self) -> str:
        return f"{'tls' if self.encrypted else 'tcp'}://{bracketed(self.host)}:{self.port}"


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host and not host.startswith("[") else host


def knock(address: Address, security: "Security | None", role: "Role") -> None:
    """Check that a scheduler would let us in."""
    try:
        connection = socket.create_connection((address.host, address.port), timeout=_KNOCK)
    except OSError as error:
        raise Unreachable(f"{address}: no scheduler answers there: {error.strerror or error}.") from error
    try:
        if address.encrypted:
            assert security is not None
            connection = security.get_connection_args(role)["ssl_context"].wrap_socket(connection)
        if connection.recv(1):  # Dask's servers speak first
            return
        cause = "it closed the connection"
    except ssl.SSLCertVerificationError as error:
        cause = f"its certificate does not go with ours ({error.verify_message}). Use that cluster's own certificates"
    except TimeoutError:
        hint = (
            "" if address.encrypted else " If it uses TLS, its address starts with tls:// and you need a certificate."
        )
        raise Unreachable(f"{address}: the scheduler does not answer.{hint}") from None
    except OSError as error:
        plain = getattr(error, "reason", "") in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
        cause = "it does not use TLS, so its address starts with tcp://" if plain else f"it refused us: {error}"
    finally:
        connection.close()
    raise GpubioError(f"{address}: cannot join the scheduler: {cause}.")
