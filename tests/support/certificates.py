"""Throw-away certificates."""

import subprocess

from tests.support.peers import LOOPBACK

OF_A_PEER = [f"subjectAltName=IP:{LOOPBACK}", "basicConstraints=CA:false"]
OF_AN_AUTHORITY = ["keyUsage=keyCertSign"]


def certificate(folder, name, authority=None, extensions=None):
    """The paths of a certificate and its key: for loopback, or without `authority` for a root."""
    pem, key = str(folder / f"{name}.pem"), str(folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-days", "2", "-subj", f"/CN={name}", "-out", pem, "-keyout", key]
    if authority:
        command += ["-CA", authority[0], "-CAkey", authority[1]]
    if extensions is None:
        extensions = OF_A_PEER if authority else OF_AN_AUTHORITY
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, check=True, capture_output=True)
    return pem, key
