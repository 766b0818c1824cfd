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
from cemnode.imaging.channels import Channels
from cemnode.settings_file import describe

M = TypeVar("M", DetectorManifest, BpeManifest)

SMALL_INPUT_PIXELS = 512 * 512
VOID_CARD = """# {name} {version}

The figures on this model's card no longer hold, so the card is not shown. They were measured
while a lesion in one breast lowered the scores of the other. The node no longer does that.
Export the model again to measure it as it now runs.
"""


def released_bundle(name: str) -> Path:
    """The folder of a released bundle: in the package if installed, or else beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "models").is_dir() else package.parent) / "models" / name


@dataclass(frozen=True)
class Bundle(Generic[M]):
    """A model as the node runs it: its manifest, and the weights of its members."""

    manifest: M
    weights: list[bytes] = field(repr=False)  # of each member
    folder: Path | None = None
    # Two passes at once halve the wait for a view that comes alone, but cost time and memory.
    passes_at_once: int = 2

    @classmethod
    def read(cls, folder: Path, expected: type[M]) -> "Bundle[M]":
        """Read a bundle of the expected task and verify its checksums. Raises `BundleError`."""
        try:
            manifest = MANIFESTS.validate_json((folder / "manifest.json").read_bytes())
            if not isinstance(manifest, expected):
                raise BundleError(f"its task is {manifest.task}")
            return cls(manifest, [_read(folder, member) for member in manifest.members], folder)
        except ValidationError as error:
            raise BundleError(f"{folder / 'manifest.json'}: {describe(error)}") from error
        except (OSError, BundleError) as error:
            raise BundleError(f"cannot use the bundle {folder}: {error}") from error

    def card(self) -> str:
        """The model card in Markdown, or a note in its place."""
        if self.manifest.figures_are_void:
            return VOID_CARD.format(name=self.manifest.name, version=self.manifest.version)
        path = self.folder and self.folder / "README.md"
        if path and path.is_file():
            return path.read_text("utf-8", errors="replace")
        return "It has no card."

    @cached_property
    def networks(self) -> list[OnnxModel]:
        """The members, loaded on first use so that only processes that run them pay for them."""
        shape = (len(self.manifest.channels), *self.manifest.geometry.shape)
        try:
            return [OnnxModel(member, shape, self.manifest.outputs) for member in self.weights]
        except BundleError as error:
            raise BundleError(f"cannot use the bundle {self.folder}: {error}") from error

    def run(self, channels: Channels) -> list[tuple[Placement, dict[str, Array]]]:
        """Each member's outputs for each pass, with where the breast lay in that pass."""
        manifest = self.manifest
        breast = channels.recombined
        placements = [manifest.geometry.place(breast, p) for p in manifest.test_time_augmentation]
        shapes = {placement.shape for placement in placements}
        resized = {
            shape: channels.planes(manifest.channels, manifest.intensity, shape) for shape in shapes
        }

        def run_one(job: tuple[Placement, OnnxModel]) -> tuple[Placement, dict[str, Array]]:
            placement, network = job
            grey = placement.pad(resized[placement.shape]).astype(np.float32)
            return placement, network.run(grey)

        jobs = product(placements, self.networks)
        is_large = manifest.geometry.rows * manifest.geometry.columns > SMALL_INPUT_PIXELS
        if is_large or self.passes_at_once == 1:
            return list(map(run_one, jobs))
        with ThreadPoolExecutor(self.passes_at_once) as pool:
            return list(pool.map(run_one, jobs))


def _read(folder: Path, member: Member) -> bytes:
    weights = (folder / member.file).read_bytes()
    if hashlib.sha256(weights).hexdigest() != member.sha256:
        raise BundleError(f"{member.file} does not match its checksum")
    return weights
