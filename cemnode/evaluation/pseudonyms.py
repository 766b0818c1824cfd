"""Pseudonyms that only a site's secret can rebuild, and the patients a bundle learned from."""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile

from cemnode.errors import CemnodeError

TRAINED_ON_FILE = "trained-on.txt"
OTHER_SITE_FILE = "other-site"  # in a bundle's folder: its patients cannot be this site's


class SecretError(CemnodeError):
    """A secret cannot be read or made, or a bundle's patients are named under another one."""


def user_secret_file() -> Path:
    """Where `cemtrain` keeps this user's secret."""
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    return Path(folder) / "cemnode" / "secret"


@dataclass(frozen=True)
class Secrets:
    """One or more secrets. The first names things; any of them recognises a patient."""

    keys: tuple[bytes, ...] = field(repr=False)

    @classmethod
    def open(cls, *paths: Path) -> "Secrets":
        """The secrets in these files, one to a line. A missing file is made, for its owner only."""
        keys = []
        for path in paths:
            try:
                if not path.exists():
                    _create(path)
                lines = path.read_bytes().split()
            except OSError as error:
                raise SecretError(f"cannot use the secret {path}: {error.strerror}") from error
            if not lines or not all(re.fullmatch(rb"[0-9a-f]{64}", line) for line in lines):
                raise SecretError(f"{path} is no secret: each line needs 64 hexadecimal digits")
            keys += lines
        return cls(tuple(dict.fromkeys(keys)))

    @classmethod
    def of_node(cls, path: Path) -> "Secrets":
        """The node's secret in `path`, and after it that of `cemtrain` if this user has one."""
        has_user_secret = os.access(user_secret_file(), os.R_OK)
        return cls.open(path, user_secret_file()) if has_user_secret else cls.open(path)

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """A public name for each secret, with which its pseudonyms start."""
        return tuple(_keyed(key, "secret", "")[:8] for key in self.keys)

    def name(self, kind: str, value: str) -> str:
        """Sixteen hexadecimal digits that stand for `value`. Each `kind` has names of its own."""
        return _keyed(self.keys[0], kind, value)

    def pseudonyms(self, patient_id: str) -> tuple[str, ...]:
        """The patient under each secret, as a data set stores them."""
        return tuple(
            f"{name}:{_keyed(key, 'training', patient_id)}"
            for name, key in zip(self.ids, self.keys, strict=True)
        )


def secret_id(pseudonym: str) -> str:
    """The public name of the secret behind a pseudonym or a tag."""
    return pseudonym.partition(":")[0]


def tag(pseudonym: str) -> str:
    """What a bundle lists for a pseudonym. The pseudonym cannot be had back from it."""
    return f"{secret_id(pseudonym)}:{hashlib.sha256(pseudonym.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class TrainedOn:
    """What a bundle learned from: a line for each image, with its patient's tags after a tab."""

    lines: frozenset[str]
    images: frozenset[str]
    tags: frozenset[str]

    @classmethod
    def of(cls, lines: Iterable[str]) -> "TrainedOn":
        """From the lines of `trained-on.txt`."""
        rows = [line.split("\t") for line in lines if line]
        return cls(
            lines=frozenset("\t".join(row) for row in rows),
            images=frozenset(row[0] for row in rows) - {""},
            tags=frozenset(each for row in rows for each in row[1:]),
        )

    @classmethod
    def read(cls, bundle: Path, secret_ids: Collection[str]) -> "TrainedOn":
        """From a bundle's folder; empty if it lists nothing.

        Raises `SecretError` if it names patients under none of the secrets at hand, as they could
        then be scored unnoticed. With no `secret_ids`, only images can be recognised.
        """
        path = bundle / TRAINED_ON_FILE
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        if (bundle / OTHER_SITE_FILE).exists():
            return cls.of(line.partition("\t")[0] for line in lines)
        listed = cls.of(lines)
        if secret_ids and not listed.is_known_under(secret_ids):
            raise SecretError(other_secret_message(str(bundle)))
        return listed

    def is_known_under(self, secret_ids: Collection[str]) -> bool:
        """Whether these secrets can recognise every patient whom it names."""
        used = {frozenset(map(secret_id, line.split("\t")[1:])) for line in self.lines}
        return not any(own and own.isdisjoint(secret_ids) for own in used)

    def has_patient(self, pseudonyms: Iterable[str]) -> bool:
        """Whether the bundle learned from the patient with these pseudonyms."""
        return not self.tags.isdisjoint(map(tag, pseudonyms))


def other_secret_message(bundle: str) -> str:
    """Why a bundle whose patients cannot be recognised is not scored, and what to do about it."""
    return (
        f"the patients that {bundle} learned from are named under another secret, so they cannot "
        "be left out. If it was trained at this site, add the line of that secret file to yours, "
        "and import any data set again. If it was trained elsewhere, put an empty file named "
        f"{OTHER_SITE_FILE} into its folder"
    )


def _keyed(key: bytes, kind: str, value: str) -> str:
    return hmac.digest(key, f"{kind}\0{value}".encode(), "sha256").hex()[:16]


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with NamedTemporaryFile("w", dir=path.parent) as draft:
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        # Linked when complete, so that processes that start together end up with the same one.
        with suppress(FileExistsError):
            os.link(draft.name, path)
