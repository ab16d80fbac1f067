"""Who may connect. Dask runs any code that it is sent, so a port beyond loopback must ask for a certificate."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from gpubio.errors import GpubioError, UsageError

if TYPE_CHECKING:
    from distributed import Security

Role = Literal["scheduler", "worker", "client"]
FOLDER_VARIABLE = "GPUBIO_TLS"
_VALIDITY = timedelta(days=5 * 365)


@dataclass(frozen=True, repr=False)
class Credentials:
    """One role's certificate and key, and the cluster's authority, as PEM text."""

    authority: str
    certificate: str
    key: str

    @classmethod
    def load(cls, folder: str | os.PathLike[str], role: Role) -> "Credentials":
        from cryptography import x509

        paths = [Path(folder, name) for name in ("ca.pem", f"{role}.pem", f"{role}.key")]
        remedy = "`gpubio cluster init CONFIG` makes a cluster's certificates"
        try:
            credentials = cls(*(path.read_text() for path in paths))
            expiry = x509.load_pem_x509_certificate(credentials.certificate.encode()).not_valid_after_utc
        except OSError as error:
            raise GpubioError(f"{error.filename}: cannot be read: {error.strerror}. {remedy}.") from error
        except ValueError as error:
            raise GpubioError(f"{paths[1]}: this is not a certificate. {remedy}.") from error
        if expiry < datetime.now(UTC):
            raise GpubioError(f"{paths[1]}: it expired on {expiry:%Y-%m-%d}. Run: gpubio cluster init --renew CONFIG")
        return credentials

    def for_dask(self, role: Role) -> "Security":
        from distributed import Security

        own = {f"tls_{role}_cert": self.certificate, f"tls_{role}_key": self.key}
        security = Security(require_encryption=True, tls_ca_file=self.authority, **own)
        try:
            security.get_connection_args(role)
        except OSError as error:
            raise GpubioError(f"the {role}'s certificate, key and authority do not fit together: {error}") from error
        return security


def resolve(host: str) -> str:
    """The numeric address of `host`, so that what is checked is what is bound."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise GpubioError(f"{host}: no host of this name is known.") from error
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(resolve(host)).is_loopback


def check_exposure(host: str, encrypted: bool, insecure: bool) -> None:
    """Refuse to listen on `host` if strangers could then run code here, unless the user has said so."""
    if encrypted and insecure:
        raise UsageError("--tls and --insecure contradict each other.")
    if not (encrypted or insecure or is_loopback(host)):
        raise UsageError(
            f"listening on {host} would let anyone who can reach it run code on this machine. Give --tls FOLDER, with "
            "the certificates that `gpubio cluster init` makes, or --insecure if you trust the whole network."
        )


def make_certificates(folder: Path, cluster: str) -> None:
    """Write a new authority and a certificate for each role. The authority's key is not kept, so it signs no more."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def name(role: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"gpubio {role} {ascii(cluster)[:36]}")])

    def certificate(role: str, key: Any) -> bytes:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(name(role))
            .issuer_name(name("authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))  # boards' clocks are often off
            .not_valid_after(now + _VALIDITY)
            .add_extension(x509.BasicConstraints(ca=key is signer, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        )
        return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signer = ec.generate_private_key(ec.SECP256R1())
    files = {}
    for role in get_args(Role):
        key = ec.generate_private_key(ec.SECP256R1())
        files[f"{role}.pem"] = certificate(role, key)
        files[f"{role}.key"] = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    files["ca.pem"] = certificate("authority", signer)  # last, so that it marks the set as whole
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "ca.pem").unlink(missing_ok=True)
    for file, content in files.items():
        (folder / file).touch(mode=0o600)
        (folder / file).write_bytes(content)
