"""Throw-away certificates."""

import subprocess

from tests.support.peers import LOOPBACK


def certificate(folder, name, authority=None):
    """Returns the paths of a certificate for loopback and of its key; self-signed by default."""
    pem, key = str(folder / f"{name}.pem"), str(folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-out", pem, "-keyout", key]
    if authority:
        command += ["-CA", authority[0], "-CAkey", authority[1]]
        command += [
            "-addext",
            f"subjectAltName=IP:{LOOPBACK}",
            "-addext",
            "basicConstraints=CA:false",
        ]
    else:
        command += ["-addext", "keyUsage=keyCertSign"]
    subprocess.run(command, check=True, capture_output=True)
    return pem, key
