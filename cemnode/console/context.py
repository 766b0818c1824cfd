"""What a section of the console is, and what it is built from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from flask import Blueprint
from prometheus_client import CollectorRegistry

from cemnode.config import Config
from cemnode.pipeline.study import Pipeline
from cemnode.store.data_folder import Store


class Access(IntEnum):
    """Who may use a section. Each level includes the ones above it."""

    ANYONE = 0
    READER = 1
    ADMIN = 2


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
