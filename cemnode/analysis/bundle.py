"""Load a model bundle, and run its members over its test-time passes."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from pydantic import ValidationError

from cemnode.analysis.geometry import Placement
from cemnode.analysis.manifest import MANIFESTS, BpeManifest, DetectorManifest, Member
from cemnode.analysis.runtime import Array, OnnxModel
from cemnode.errors import BundleError
from cemnode.imaging.channels import Channels, planes_of
from cemnode.settings_file import describe
from cemnode.study.roles import Role

M = TypeVar("M", DetectorManifest, BpeManifest)


SMALL_INPUT_PIXELS = 512 * 512


def released_bundle(name: str) -> Path:
    """A wheel carries the bundles inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "models").is_dir() else package.parent) / "models" / name


@dataclass(frozen=True)
class Bundle(Generic[M]):
    manifest: M
    weights: list[bytes] = field(repr=False)  # of each member
    folder: Path | None = None

    @classmethod
    def read(cls, folder: Path, expected: type[M]) -> "Bundle[M]":
        try:
            manifest = MANIFESTS.validate_json((folder / "manifest.json").read_bytes())
            if not isinstance(manifest, expected):
                raise BundleError(f"its task is {manifest.task}")
            return cls(manifest, [_read(folder, member) for member in manifest.members], folder)
        except ValidationError as error:
            raise BundleError(f"{folder / 'manifest.json'}: {describe(error)}") from error
        except (OSError, BundleError) as error:
            raise BundleError(f"cannot use the bundle {folder}: {error}") from error

    @cached_property
    def networks(self) -> list[OnnxModel]:
        """Built on first use, so that only processes that run them pay for them."""
        shape = (len(self.manifest.channels), *self.manifest.geometry.shape)
        try:
            return [OnnxModel(member, shape, self.manifest.outputs) for member in self.weights]
        except BundleError as error:
            raise BundleError(f"cannot use the bundle {self.folder}: {error}") from error

    def run(self, channels: Channels) -> list[tuple[Placement, list[Array]]]:
        """Each member's outputs for each pass, with where the breast lay in that pass."""
        manifest, breast = self.manifest, channels[Role.RECOMBINED]
        placements = [manifest.geometry.place(breast, p) for p in manifest.test_time_augmentation]
        shapes = {placement.shape for placement in placements}
        resized = {shape: planes_of(channels, manifest.channels, shape) for shape in shapes}

        def run_one(job: tuple[Placement, OnnxModel]) -> tuple[Placement, list[Array]]:
            placement, network = job
            grey = placement.pad(resized[placement.shape]).astype(np.float32)
            return placement, network.run(grey)

        # Two at once halve the wait for a view that comes alone, and double a network's memory.
        is_small = manifest.geometry.rows * manifest.geometry.columns <= SMALL_INPUT_PIXELS
        with ThreadPoolExecutor(2 if is_small else 1) as pool:
            return list(pool.map(run_one, product(placements, self.networks)))


def _read(folder: Path, member: Member) -> bytes:
    weights = (folder / member.file).read_bytes()
    if hashlib.sha256(weights).hexdigest() != member.sha256:
        raise BundleError(f"{member.file} does not match its checksum")
    return weights
