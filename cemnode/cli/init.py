"""`cemnode init`"""

import argparse
import os
import secrets
from importlib.resources import files

from cemnode.errors import CemnodeError

PASSWORD_FILE = "console-password"


def run(arguments: argparse.Namespace) -> int:
    """Write a configuration and a password for the console, replacing neither."""
    path = arguments.config
    password = path.with_name(PASSWORD_FILE)
    if path.exists():
        raise CemnodeError(f"{path} exists already; name another file with --config")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not password.exists():
        with open(password, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(secrets.token_urlsafe(18), file=file)
    path.write_bytes(files("cemnode.config").joinpath("template.toml").read_bytes())
    print(f"Wrote {path}. The console's user is admin, and its password is in {password}.")
    print("Next, list your senders and destinations in it, and run cemnode check.")
    return 0
