"""Finished runs that are served together. A single run is an ensemble of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cemnode.analysis.geometry import Pass
from cemnode.analysis.manifest import OUTLINE_MAP, BpeManifest, DetectorManifest, Fusion, Member
from cemnode.analysis.results import BPE_LEVELS
from cemnode.imaging.intensity import Intensity
from cemnode.settings_file import describe
from cemnode.study.header import UNUSUAL_KINDS, ImageKind
from cemtrain.data.dataset import Case, CaseSet, Descriptor
from cemtrain.data.provenance import token
from cemtrain.data.samples import prepare
from cemtrain.engine.origin import BundleOrigin
from cemtrain.engine.recipe import Recipe
from cemtrain.engine.run import WEIGHTS_FILE, Run
from cemtrain.errors import DataError
from cemtrain.evaluate.inference import HeldOut
from cemtrain.export.onnx_weights import to_onnx
from cemtrain.models.detector.base import CLASSES
from cemtrain.models.settings import DetectorSettings

EXPORT_EXAMPLES = 8
NO_LIMIT = 1e9


@dataclass(frozen=True)
class Serving:
    """The choices of how a bundle is served, which need no training."""

    scales: tuple[float, ...] = (1,)  # at test time; each is run both ways up
    other_views: float = 0  # a detector's fusion
    calibrate_grades: bool = False
    intensity: Intensity | None = None  # if not that of the recipe


PLAIN_SERVING = Serving()


@dataclass(frozen=True)
class Ensemble:
    """Runs of one task on one data set."""

    runs: Sequence[Run]
    dataset: CaseSet

    def __post_init__(self) -> None:
        digest = self.dataset.digest()
        for run in self.runs:
            if run.record.data_digest != digest:
                raise DataError(f"{run.folder} was trained on another data set")
        if len({recipe.interface for recipe in self.recipes}) > 1:
            raise DataError(
                "the members of an ensemble must share task, geometry, channels and intensity"
            )

    @classmethod
    def by_fold(cls, runs: Sequence[Run], dataset: CaseSet) -> list["Ensemble"]:
        """One ensemble for each held-out fold, all of the same recipes."""
        groups = defaultdict(list)
        for run in runs:
            if run.record.held_out_fold is None:
                raise DataError(f"{run.folder} held no fold out, so it cannot be scored")
            groups[run.record.held_out_fold].append(run)
        ensembles = [cls(groups[fold], dataset) for fold in sorted(groups)]
        if not all(ensemble.is_like(ensembles[0]) for ensemble in ensembles):
            raise DataError("every fold must be held out by runs of the same recipes")
        return ensembles

    @property
    def recipes(self) -> list[Recipe]:
        """The recipe of each member."""
        return [run.record.recipe for run in self.runs]

    @property
    def origins(self) -> list[BundleOrigin]:
        """The bundles that members started from."""
        return [origin for run in self.runs if (origin := run.record.started_from_bundle)]

    @property
    def seen(self) -> set[str]:
        """The tokens of all that the members learned from, through their origins too."""
        own = {token(case) for case in self._learned_from()}
        return own.union(*(origin.seen for origin in self.origins))

    @property
    def held_out_fold(self) -> int | None:
        """The fold that no member saw."""
        folds = {run.record.held_out_fold for run in self.runs}
        return folds.pop() if len(folds) == 1 else None

    def is_like(self, other: "Ensemble") -> bool:
        """Whether both were trained in the same way, apart from their data."""
        return sorted(run.method for run in self.runs) == sorted(run.method for run in other.runs)

    def cases(self, held_out: bool) -> list[Case]:
        """The cases that the members held out, or those that they learned from."""
        usable = filter(self.recipes[0].takes, self.dataset.cases)
        return [case for case in usable if (case.fold == self.held_out_fold) == held_out]

    def weights(self) -> list[bytes]:
        """Each member as ONNX weights."""
        return [self._converted(run) for run in self.runs]

    def held_out(self) -> HeldOut:
        """The members' weights with the cases that they never saw."""
        return HeldOut(self.weights(), self.dataset, self.cases(held_out=True))

    def draft_manifest(
        self, serving: Serving, name: str = "draft", version: str = "0"
    ) -> DetectorManifest | BpeManifest:
        """Enough to run the members. Checksums, calibration and figures are the exporter's."""
        recipe = self.recipes[0]
        labels = dict.fromkeys(each.labels for each in (*self.origins, *self.recipes))
        try:
            shared: dict[str, Any] = {
                "name": name,
                "version": version,
                "members": [Member(file="draft", sha256="")],
                "channels": recipe.channels,
                "geometry": recipe.input_geometry,
                "intensity": serving.intensity or recipe.intensity,
                # With both flips, the result does not depend on which way up an image was stored.
                "test_time_augmentation": [
                    Pass(flip=flip, scale=scale)
                    for scale in serving.scales
                    for flip in (False, True)
                ],
                "cannot_assess": sorted(self._unseen_kinds()),
                "labels": " ".join(labels),
            }
            if recipe.task == "bpe":
                return BpeManifest(**shared, classes=BPE_LEVELS)
            fusion = Fusion(other_views=serving.other_views)
            optional = self._optional_outputs()
            return DetectorManifest(
                **shared, **optional, classes=CLASSES, threshold=1, fusion=fusion
            )
        except ValidationError as error:
            raise DataError(describe(error)) from error

    def _learned_from(self) -> list[Case]:
        return [case for case in self.cases(held_out=False) if not case.is_refused]

    def _unseen_kinds(self) -> set[ImageKind]:
        """The unusual kinds of image that neither these runs nor their origins learned from."""
        unseen = set(UNUSUAL_KINDS).difference(*(case.kinds for case in self._learned_from()))
        return unseen.intersection(*(origin.cannot_assess for origin in self.origins))

    def _optional_outputs(self) -> dict[str, Any]:
        """The manifest's keys for the outputs that every member of a detector has learned."""
        detectors = [recipe for recipe in self.recipes if isinstance(recipe, DetectorSettings)]
        if any(recipe.is_yolo for recipe in detectors):
            return {}
        cases = self.dataset.cases
        keys: dict[str, Any] = {}
        if any(case.low_energy for case in cases):
            keys["low_energy_limit"] = NO_LIMIT
        # A site's labels are boxes, which teach no outline.
        if not self.dataset.is_cut_out:
            keys["maps"] = [OUTLINE_MAP]
        if all(r.loss.descriptors for r in detectors) and any(case.descriptors for case in cases):
            keys["descriptors"] = [name.value for name in Descriptor]
        return keys

    def _converted(self, run: Run) -> bytes:
        """A finished run never changes, so its folder keeps the conversion for each format."""
        path = run.folder / WEIGHTS_FILE
        if not path.exists():
            cases = self._learned_from()[:EXPORT_EXAMPLES]
            examples = [prepare(self.dataset, case, run.record.recipe).pixels for case in cases]
            unfinished = path.with_suffix(".part")
            unfinished.write_bytes(to_onnx(run.trained_network(), examples))
            unfinished.replace(path)
        return path.read_bytes()


def are_stand_ins(folds: Sequence[Ensemble], ensemble: Ensemble) -> bool:
    """Whether the scored folds had other recipes or first weights than `ensemble`."""
    return not all(fold.is_like(ensemble) and fold.origins == ensemble.origins for fold in folds)
