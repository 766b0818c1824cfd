"""What a section of the console is, and what its pages are built from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from flask import Blueprint, request
from prometheus_client import CollectorRegistry

from cemnode.config import Config
from cemnode.pipeline.study import Pipeline
from cemnode.store.data_folder import Store

PAGE_SIZE = 50
MAX_PAGE = 1_000_000


class Access(Enum):
    """Who may use a section."""

    ANYONE = auto()
    READER = auto()  # and admins
    ADMIN = auto()


@dataclass(frozen=True)
class Context:
    """The parts of the running node that pages use."""

    config: Config
    data: Store
    pipeline: Pipeline
    registry: CollectorRegistry


@dataclass(frozen=True)
class Section:
    """A blueprint with the access that all its routes need, and its entries in the menu."""

    pages: Callable[[Context], Blueprint]
    access: Access
    menu: Mapping[str, str] = field(default_factory=dict)  # endpoints, by the words of their links
    needs_evaluation: bool = False  # it exists only with an `[evaluation]` table


def asked_uid() -> str:
    """The UID in the request's address."""
    return request.args["uid"].replace("\0", "")  # PostgreSQL takes no NUL


def asked_page() -> int:
    """The number of the page of a list in the request's address, from 1."""
    return min(max(request.args.get("page", 1, int), 1), MAX_PAGE)
