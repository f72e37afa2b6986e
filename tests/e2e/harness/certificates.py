"""Certificates that a test makes for itself. Their keys are on P-256, which is quick to make."""

import ipaddress
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Certificate:
    cert_file: Path
    key_file: Path

    def flags(self, prefix: str = "--tls-") -> list[str]:
        """With "--tls-client-" it is for outgoing connections; with "tls-", for CONFIG SET."""
        return [f"{prefix}cert-file", str(self.cert_file), f"{prefix}key-file", str(self.key_file)]


class Authority:
    """Writes NAME.crt and NAME.key into `folder`, for itself and for all that it issues."""

    def __init__(self, folder: Path, name: str = "authority",
                 parent: "Authority | None" = None) -> None:
        self.folder = folder
        self.cert_file = folder / f"{name}.crt"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _common_name(name)
        pem = (parent or self)._sign(self._name, self._key, x509.BasicConstraints(True, None))
        self.cert_file.write_bytes(pem)
        self._chain: bytes = pem + parent._chain if parent else b""

    def issue(self, name: str, hosts: Sequence[str] = ("localhost", "127.0.0.1", "::1"),
              days: int = 1, passphrase: str | None = None,
              common_name: bool = True) -> Certificate:
        """For a server or a client. It has expired if `days` is negative."""
        key = ec.generate_private_key(ec.SECP256R1())
        issued = Certificate(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        names = x509.SubjectAlternativeName([_host_name(host) for host in hosts])
        field = x509.NameOID.COMMON_NAME if common_name else x509.NameOID.ORGANIZATION_NAME
        subject = x509.Name([x509.NameAttribute(field, name)])
        issued.cert_file.write_bytes(self._sign(subject, key, names, days) + self._chain)
        issued.key_file.write_bytes(key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(passphrase.encode()) if passphrase
            else serialization.NoEncryption()))
        return issued

    def flags(self, certificate: Certificate | None = None) -> list[str]:
        """For Stele or Redis: trust this authority, and show that certificate."""
        return ["--tls-ca-cert-file", str(self.cert_file),
                *(certificate.flags() if certificate else ())]

    def client(self, certificate: Certificate | None = None) -> ssl.SSLContext:
        """The same for a client, as Node.connect() takes it."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.cert_file)
        if certificate:
            context.load_cert_chain(certificate.cert_file, certificate.key_file)
        return context

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey,
              extension: x509.ExtensionType, days: int = 1) -> bytes:
        now = datetime.now(timezone.utc)
        pem: bytes = (
            x509.CertificateBuilder().subject_name(subject).issuer_name(self._name)
            .public_key(key.public_key()).serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=abs(days) + 1))
            .not_valid_after(now + timedelta(days=days)).add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
        return pem


def _common_name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
