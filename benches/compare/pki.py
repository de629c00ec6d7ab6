"""Keys and certificates for one run, made with the openssl command."""

from __future__ import annotations

import subprocess
from pathlib import Path

from .processes import LOOPBACK, PATIENCE, BenchError, program

GROUP = "team"
CLIENT = ["extendedKeyUsage=clientAuth"]
SERVER = ["extendedKeyUsage=serverAuth", f"subjectAltName=DNS:localhost,IP:{LOOPBACK}"]
# Name, authority, subject and extensions.
LEAVES = [
    ("server", "ca", "/CN=localhost", SERVER),
    ("admin", "ca", "/O=system:masters/CN=admin", CLIENT),
    ("front-proxy", "front-proxy-ca", "/CN=front-proxy", CLIENT),
    ("user", "user-ca", f"/O={GROUP}/CN=user-0", CLIENT),
]


def openssl(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    command = [program("openssl"), *arguments]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, timeout=PATIENCE)
    if done.returncode:
        raise BenchError(f"openssl {arguments[0]} failed: {done.stderr.decode()}")
    return done.stdout


def create(folder: Path) -> None:
    """Writes NAME.crt, NAME.key and NAME.pem (both) for each name, and sa.key and sa.pub."""
    for authority in {authority for _, authority, _, _ in LEAVES}:
        _certificate(folder, authority, f"/CN={authority}", "-addext", "keyUsage=keyCertSign")
    for name, authority, subject, extensions in LEAVES:
        options = ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"]
        for extension in ["basicConstraints=critical,CA:FALSE", *extensions]:
            options += ["-addext", extension]
        _certificate(folder, name, subject, *options)
    openssl(folder, "genrsa", "-out", "sa.key", "2048")
    openssl(folder, "rsa", "-in", "sa.key", "-pubout", "-out", "sa.pub")


def _certificate(folder: Path, name: str, subject: str, *options: str) -> None:
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    new = ["req", "-x509", "-days", "1", "-nodes", "-newkey", "ec"]
    curve = ["-pkeyopt", "ec_paramgen_curve:P-256"]
    files = ["-out", certificate.name, "-keyout", key.name]
    openssl(folder, *new, *curve, *files, "-subj", subject, *options)
    (folder / f"{name}.pem").write_text(certificate.read_text() + key.read_text())
