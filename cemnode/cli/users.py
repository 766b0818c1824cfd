"""`cemnode users`. A running node heeds each change at once."""

import argparse
import json
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from getpass import getpass
from pathlib import Path

from cemnode.cli.terminal import acting_user, print_table
from cemnode.config import read_config
from cemnode.errors import CemnodeError
from cemnode.store.accounts import Accounts, Role, name_key
from cemnode.store.catalogue.lines import moment
from cemnode.store.data_folder import existing_store, open_store
from cemnode.store.sql.database import explained


def add_user(arguments: argparse.Namespace) -> int:
    """Add an account, also before the node's first start."""
    role = Role(arguments.role)
    with _accounts(arguments, may_create=True) as accounts:
        add = partial(accounts.add, arguments.name, role, by=acting_user())
        _with_password(arguments.password_file, add, f"Added {arguments.name} as {role}.")
    return 0


def set_password(arguments: argparse.Namespace) -> int:
    """Replace an account's password."""
    with _accounts(arguments) as accounts:
        change = partial(accounts.set_password, arguments.name, by=acting_user())
        _with_password(arguments.password_file, change, "Changed it, and signed the user out.")
    return 0


def set_role(arguments: argparse.Namespace) -> int:
    """Give an account another role."""
    with _accounts(arguments) as accounts:
        accounts.set_role(arguments.name, Role(arguments.role), acting_user())
    print(f"{arguments.name} now has the role {arguments.role}, and is signed out.")
    return 0


def disable_user(arguments: argparse.Namespace) -> int:
    """Shut an account out."""
    with _accounts(arguments) as accounts:
        accounts.set_disabled(arguments.name, True, acting_user())
    print(f"{arguments.name} is signed out, and cannot sign in until users enable.")
    return 0


def enable_user(arguments: argparse.Namespace) -> int:
    """Let a disabled account in again."""
    with _accounts(arguments) as accounts:
        accounts.set_disabled(arguments.name, False, acting_user())
    print(f"{arguments.name} can sign in again.")
    return 0


def list_users(arguments: argparse.Namespace) -> int:
    """Print the accounts. The admin under `[console]` is none."""
    with existing_store(read_config(arguments.config).node) as data:
        accounts = data.accounts.all()
    lines = []
    for account in accounts:
        at = account.last_sign_in_at
        lines.append(
            {
                "name": account.name,
                "role": account.role,
                "state": "disabled" if account.is_disabled else "enabled",
                "last_sign_in": moment(at).isoformat(timespec="seconds") if at else None,
            }
        )
    if arguments.json:
        print(json.dumps(lines, indent=2))
    else:
        rows = [[value or "never" for value in line.values()] for line in lines]
        print_table([("NAME", "ROLE", "STATE", "LAST SIGN-IN"), *rows])
    return 0


@contextmanager
def _accounts(arguments: argparse.Namespace, may_create: bool = False) -> Iterator[Accounts]:
    config = read_config(arguments.config)
    if config.console and name_key(arguments.name) == name_key(config.console.user):
        raise CemnodeError(f"{arguments.name!r} is the admin under [console], and is set there")
    with (open_store if may_create else existing_store)(config.node) as data, explained():
        yield data.accounts


def _with_password(file: Path | None, use: Callable[[str], None], done: str) -> None:
    """Call `use` with the password that the user gives, or else with a new one that is printed."""
    given = _read(file) if file else _ask()
    password = secrets.token_urlsafe(12) if given is None else given
    use(password)
    print(done)
    if given is None:
        print(f"It is shown only now, and can be changed in the console. Password: {password}")


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise CemnodeError(f"{file} is not UTF-8 text") from None


def _ask() -> str | None:
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    password = getpass("Password, or nothing to have one made: ")
    if password and getpass("Again: ") != password:
        raise CemnodeError("the two passwords differ, so nothing was changed")
    return password or None
