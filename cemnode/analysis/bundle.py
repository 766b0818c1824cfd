"""Load a model bundle, and run its members over its test-time passes."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from pydantic import ValidationError

from cemnode.analysis.manifest import MANIFESTS, BpeManifest, DetectorManifest, Member, Pass
from cemnode.analysis.runtime import Array, Network
from cemnode.errors import BundleError
from cemnode.imaging.breast import Breast
from cemnode.settings_file import describe
from cemnode.study.roles import Role

M = TypeVar("M", DetectorManifest, BpeManifest)

OUTPUTS = {"detection": ("boxes", "scores"), "bpe": ("scores", "maps")}
Channels = Mapping[Role, Breast]


def released_bundle(name: str) -> Path:
    """A wheel carries the bundles inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "models").is_dir() else package.parent) / "models" / name


@dataclass(frozen=True)
class Bundle(Generic[M]):
    manifest: M
    networks: list[Network]

    @classmethod
    def load(cls, folder: Path, expected: type[M]) -> "Bundle[M]":
        try:
            manifest = MANIFESTS.validate_json((folder / "manifest.json").read_bytes())
            if not isinstance(manifest, expected):
                raise BundleError(f"its task is {manifest.task}")
            return cls.from_weights(manifest, (_read(folder, m) for m in manifest.members))
        except ValidationError as error:
            raise BundleError(f"{folder / 'manifest.json'}: {describe(error)}") from error
        except (OSError, BundleError) as error:
            raise BundleError(f"cannot use the bundle {folder}: {error}") from error

    @classmethod
    def from_weights(cls, manifest: M, members: Iterable[bytes]) -> "Bundle[M]":
        shape = (len(manifest.channels), *manifest.geometry.shape)
        return cls(manifest, [Network(member, shape, OUTPUTS[manifest.task]) for member in members])

    def run(self, channels: Channels) -> Iterator[tuple[Pass, list[Array]]]:
        """Each member's outputs for each pass, in that pass's own coordinates."""
        rows, columns = self.manifest.geometry.shape
        scaled: dict[float, Array] = {}
        for each in self.manifest.test_time_augmentation:
            shape = round(rows * each.scale), round(columns * each.scale)
            if each.scale not in scaled:
                planes = [channels[role].resized(shape) for role in self.manifest.channels]
                scaled[each.scale] = np.stack(planes).astype(np.float32)
            grey = np.zeros((len(self.manifest.channels), rows, columns), np.float32)
            grey[:, : shape[0], : shape[1]] = scaled[each.scale][:, :: -1 if each.flip else 1]
            for network in self.networks:
                yield each, network.run(grey)


def _read(folder: Path, member: Member) -> bytes:
    weights = (folder / member.file).read_bytes()
    if hashlib.sha256(weights).hexdigest() != member.sha256:
        raise BundleError(f"{member.file} does not match its checksum")
    return weights
