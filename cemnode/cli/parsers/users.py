"""The arguments of `cemnode users`."""

import argparse
from pathlib import Path

from cemnode.cli.parsers import Commands


def add_commands(commands: Commands) -> None:
    """Add `users` and its sub-commands."""
    users = commands.group("users", "manage the accounts of the console")

    def add(name: str, summary: str, function: str) -> argparse.ArgumentParser:
        command = users.add(name, summary, f"users.{function}")
        command.add_argument("name", metavar="NAME")
        return command

    new = add("add", "add an account", "add_user")
    listing = users.add("list", "list the accounts", "users.list_users")
    listing.add_argument("--json", action="store_true")
    password = add("password", "give an account a new password", "set_password")
    role = add("role", "give an account another role", "set_role")
    add("disable", "shut an account out; its reviews stay", "disable_user")
    add("enable", "let a disabled account in again", "enable_user")

    roles = "reader", "admin"
    meaning = "default: reader"
    new.add_argument("--role", choices=roles, type=str.lower, default="reader", help=meaning)
    role.add_argument("--role", choices=roles, type=str.lower, required=True)
    meaning = "read the password from here; by default it is asked for, or made and printed"
    for command in (new, password):
        command.add_argument("--password-file", type=Path, metavar="FILE", help=meaning)
