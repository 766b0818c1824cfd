"""Finished runs that are served together. A single run is an ensemble of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from pydantic import ValidationError

from cemnode.analysis.calibration import GradeCalibration
from cemnode.analysis.geometry import Pass
from cemnode.analysis.manifest import OUTLINE_MAP, BpeManifest, DetectorManifest, Fusion, Member
from cemnode.analysis.results import BPE_LEVELS
from cemnode.imaging.intensity import Intensity
from cemnode.settings_file import describe
from cemnode.study.header import UNUSUAL_KINDS, ImageKind
from cemtrain.data.dataset import Case, CaseSet, Descriptor, is_box
from cemtrain.data.provenance import token
from cemtrain.data.samples import prepare
from cemtrain.engine.origin import BundleOrigin
from cemtrain.engine.recipe import Recipe
from cemtrain.engine.run import WEIGHTS_FILE, Run
from cemtrain.errors import DataError
from cemtrain.evaluate.inference import HeldOut
from cemtrain.export.onnx_weights import to_onnx
from cemtrain.models.detector.base import CLASSES
from cemtrain.models.detector.outline_guided import OutlineGuidedDetector
from cemtrain.models.settings import DetectorSettings

EXPORT_EXAMPLES = 8
NO_LIMIT = 1e9


@dataclass(frozen=True)
class Serving:
    """The choices of how a bundle is served, which need no training.

    A choice that is None is made as in the bundle that was fine-tuned, if there is one.
    """

    scales: tuple[float, ...] | None = None  # at test time; each is run both ways up
    other_views: float | None = None  # a detector's fusion
    calibrate_grades: bool | None = None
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
        held_out = [case for each in ensembles for case in each.cases(held_out=True)]
        is_bpe = ensembles[0].recipes[0].task == "bpe"
        if not any(case.bpe_readings if is_bpe else case.pathology for case in held_out):
            raise DataError("no held-out view has the labels and channels that the runs need")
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
        """The tokens of all that the members saw, through their origins too.

        That is more than `learned_from`: a view without labels may give a lesion to paste.
        """
        own = {token(case) for case in self.cases(held_out=False) if not case.is_refused}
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
        """The cases that the members held out, or those that they were offered."""
        usable = filter(self.recipes[0].takes, self.dataset.cases)
        return [case for case in usable if (case.fold == self.held_out_fold) == held_out]

    def learned_from(self) -> list[Case]:
        """The cases whose labels some member's training used."""
        offered = self.cases(held_out=False)
        return [case for case in offered if any(each.learns_from(case) for each in self.recipes)]

    def inherited_borders(self, serving: Serving) -> GradeCalibration | None:
        """The BPE calibration of the bundle that was fine-tuned, unless `serving` decides."""
        if serving.calibrate_grades is not None or not self.origins:
            return None
        return self.origins[0].grade_calibration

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
        origin = next(iter(self.origins), None)
        scales = serving.scales or (origin.scales if origin else (1,))
        other_views = serving.other_views
        if other_views is None:
            other_views = origin.other_views if origin else 0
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
                    Pass(flip=flip, scale=scale) for scale in scales for flip in (False, True)
                ],
                "cannot_assess": sorted(self._unseen_kinds()),
                "labels": " ".join(labels),
            }
            if recipe.task == "bpe":
                return BpeManifest(**shared, classes=BPE_LEVELS)
            fusion = Fusion(other_views=other_views)
            optional = self._optional_outputs()
            return DetectorManifest(
                **shared, **optional, classes=CLASSES, threshold=1, fusion=fusion
            )
        except ValidationError as error:
            raise DataError(describe(error)) from error

    def _unseen_kinds(self) -> set[ImageKind]:
        """The unusual kinds of image that neither these runs nor their origins learned from."""
        unseen = set(UNUSUAL_KINDS).difference(*(case.kinds for case in self.learned_from()))
        return unseen.intersection(*(origin.cannot_assess for origin in self.origins))

    def _optional_outputs(self) -> dict[str, Any]:
        """The manifest's keys for the outputs that every member of a detector has learned."""
        detectors = [recipe for recipe in self.recipes if isinstance(recipe, DetectorSettings)]
        if any(recipe.is_yolo for recipe in detectors):
            return {}
        cases = self.learned_from()
        keys: dict[str, Any] = {}
        networks = (cast(OutlineGuidedDetector, run.trained_network()) for run in self.runs)
        if all(network.tells_low_energy for network in networks):
            keys["low_energy_limit"] = NO_LIMIT
        # Boxes alone would teach ellipses, but a fine-tuning on them keeps what it could draw.
        boxes = [is_box(outline) for case in cases for outline in case.outlines]
        if sum(boxes) < len(boxes) / 2 or self._inherits("maps"):
            keys["maps"] = [OUTLINE_MAP]
        is_described = any(case.descriptors for case in cases) or self._inherits("descriptors")
        if is_described and all(recipe.loss.descriptors for recipe in detectors):
            keys["descriptors"] = [name.value for name in Descriptor]
        return keys

    def _inherits(self, output: str) -> bool:
        origins = [run.record.started_from_bundle for run in self.runs]
        return all(origin and output in origin.outputs for origin in origins)

    def _converted(self, run: Run) -> bytes:
        """A finished run never changes, so its folder keeps the conversion for each format."""
        path = run.folder / WEIGHTS_FILE
        if not path.exists():
            cases = self.learned_from()[:EXPORT_EXAMPLES]
            examples = [prepare(self.dataset, case, run.record.recipe).pixels for case in cases]
            unfinished = path.with_suffix(".part")
            unfinished.write_bytes(to_onnx(run.trained_network(), examples))
            unfinished.replace(path)
        return path.read_bytes()


def are_stand_ins(folds: Sequence[Ensemble], ensemble: Ensemble) -> bool:
    """Whether the scored folds had other recipes or first weights than `ensemble`."""
    first_weights = {tuple(origin.sha256 for origin in each.origins) for each in (ensemble, *folds)}
    return len(first_weights) > 1 or not all(fold.is_like(ensemble) for fold in folds)
