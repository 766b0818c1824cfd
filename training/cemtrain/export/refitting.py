"""Fit a bundle's threshold or its borders between grades to a data set. No weight changes.

The figures are cross-validated: each fold is judged by a setting that the other folds gave.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import MANIFESTS, BpeManifest, DetectorManifest
from cemnode.analysis.results import NOTICE, Bpe
from cemnode.evaluation.agreement import GRADES
from cemnode.evaluation.roc import TARGET_SENSITIVITY, target_threshold
from cemtrain.data.dataset import Case, CaseSet
from cemtrain.data.provenance import SEEN_FILE, seen_by, token, unseen
from cemtrain.errors import DataError
from cemtrain.evaluate import inference
from cemtrain.evaluate.bpe import summary as bpe_summary
from cemtrain.evaluate.bundles import compare_classifiers, detect_as_served
from cemtrain.evaluate.detector import at_threshold, roc, summary
from cemtrain.evaluate.measures import compare_paired
from cemtrain.export import calibration
from cemtrain.export.model_card import threshold_doubts
from cemtrain.pages import Table, markdown

FEWEST_CANCERS = 5


@dataclass(frozen=True)
class Refit:
    """A bundle's new settings, the cases that gave them, and how they compare with the old."""

    origin: Bundle
    settings: dict[str, Any]  # keys of the manifest
    cases: Sequence[Case]
    change: str  # in words
    figures: dict[str, Any]
    comparison: Table


def refit(bundle: Bundle, dataset: CaseSet) -> Refit:
    """Only patients that the bundle never learned from take part. Raises `DataError`."""
    if not (cases := unseen(dataset.cases, seen_by(bundle, dataset.cases))):
        raise DataError(f"{bundle.manifest.name} learned from all these patients")
    if isinstance(bundle.manifest, DetectorManifest):
        return _refit_threshold(bundle, dataset, cases)
    return _refit_borders(bundle, dataset, [case for case in cases if case.bpe_readings])


def bundle_files(
    fitted: Refit, dataset: CaseSet, name: str | None, version: str | None
) -> dict[str, bytes]:
    """The new bundle, which lists the patients of the fit among those that it learned from."""
    origin = fitted.origin
    old = origin.manifest
    manifest = MANIFESTS.validate_python(
        old.model_dump(exclude={"format_version", "figures_are_void"})
        | fitted.settings
        | {
            "name": name or old.name,
            "version": version or f"{old.version[:40]}+{dataset.digest()[:6]}",
            "measured": {"out_of_fold": fitted.figures},
        }
    )
    seen = seen_by(origin, dataset.cases) | set(map(token, fitted.cases))
    weights = zip(old.members, origin.weights, strict=True)
    return {member.file: content for member, content in weights} | {
        "manifest.json": manifest.model_dump_json(indent=2).encode() + b"\n",
        "README.md": _card(manifest, fitted, dataset).encode(),
        SEEN_FILE: "".join(f"{line}\n" for line in sorted(seen)).encode(),
    }


def results_in_words(manifest: DetectorManifest | BpeManifest, fitted: Refit) -> list[str]:
    """The paragraphs that the card and the terminal share."""
    patients = len({case.patient for case in fitted.cases})
    columns = ("After", "Before", "Difference")
    table = {
        title: dict(zip(columns, row.values(), strict=True))
        for title, row in fitted.comparison.items()
        if row["Difference"]["value"] is not None
    }
    return [
        f"{fitted.change} That was fitted on {len(fitted.cases)} views of {patients} patients, who "
        "now count as learned from. For the figures, each fold was judged by a fit on the others. "
        "Views that the node refuses take no part.",
        markdown(table),
        *threshold_doubts(manifest),
    ]


def _refit_threshold(
    bundle: Bundle[DetectorManifest], dataset: CaseSet, cases: Sequence[Case]
) -> Refit:
    """The scores keep their scale. A cancer that was refused would drag the threshold to zero."""
    labelled = {case.breast for case in cases if case.pathology}
    served = detect_as_served(bundle, dataset, [c for c in cases if c.breast in labelled])
    before = [each for each in served if each.case.pathology and not each.is_refused]
    truth, scores = roc.breast_scores([before])
    thresholds = calibration.thresholds_from_other_folds(before)
    if truth.sum() < FEWEST_CANCERS or truth.all() or not thresholds:
        raise DataError(
            f"a threshold needs {FEWEST_CANCERS} breasts with cancer, in two folds or more, and "
            f"some without; of patients that the detector never saw there are {truth.sum()} with "
            f"and {(~truth).sum()} without"
        )
    threshold = math.floor(target_threshold(truth, scores) * 1e4) / 1e4
    if not threshold:
        raise DataError("the detector sees nothing in many of these cancers; fine-tune it instead")
    after = [replace(each, threshold=thresholds[each.case.fold]) for each in before]
    change = (
        f"The threshold moved from {bundle.manifest.threshold:g} to {threshold:g}, which marks "
        f"{TARGET_SENSITIVITY:.0%} of {truth.sum()} breasts with cancer."
    )
    return Refit(
        bundle,
        {"threshold": threshold, "operating_point": calibration.operating_point(after)},
        [each.case for each in before],
        change,
        summary.headline(after),
        compare_paired(after, before, at_threshold.MEASURES_OF_ERRORS),
    )


def _refit_borders(bundle: Bundle[BpeManifest], dataset: CaseSet, cases: Sequence[Case]) -> Refit:
    folds = [
        {c.fold for c in cases if c.bpe_consensus == grade and c.pathology != "malignant"}
        for grade in GRADES[:-1]
    ]
    if min(map(len, folds)) < 2:
        raise DataError(
            "borders need minimal, mild and moderate BPE in two folds or more, in breasts without "
            "cancer of patients that the classifier never saw"
        )
    old = bundle.manifest.calibration
    plain = Bundle(bundle.manifest.model_copy(update={"calibration": None}), bundle.weights)
    raw = [each for each in inference.each_of(plain, dataset, cases, inference.grade) if each.bpe]
    before = raw
    if old:
        before = [
            replace(
                each, bpe=each.bpe and Bpe.from_probabilities(old.apply(each.bpe.probabilities))
            )
            for each in raw
        ]
    borders = calibration.calibrate_grades(raw)
    after = calibration.calibrated_by_other_folds(raw)
    change = (
        f"The borders between the grades moved to {borders.borders}, which makes each grade as "
        "frequent as in the readings of breasts without cancer."
    )
    return Refit(
        bundle,
        {"calibration": borders},
        [each.case for each in raw],
        change,
        bpe_summary.headline(after),
        compare_classifiers(after, before),
    )


def _card(manifest: DetectorManifest | BpeManifest, fitted: Refit, dataset: CaseSet) -> str:
    origin = f"{fitted.origin.manifest.name} {fitted.origin.manifest.version}"
    paragraphs = [
        f"# {manifest.name} {manifest.version}",
        f"{NOTICE} These are the unchanged weights of {origin}, calibrated by `cemtrain calibrate` "
        f"on the data set with the digest {dataset.digest()[:16]}.",
        "## Results",
        *results_in_words(manifest, fitted),
        "The figures are only as good as the labels. Where mostly biopsied breasts have an "
        "outcome, specificity among all breasts will differ.",
        "## The card before calibration",
        "Its figures and commands describe the earlier setting, on other data.",
        re.sub(r"^(#+ )", r"##\1", fitted.origin.card(), flags=re.MULTILINE),
    ]
    return "\n\n".join(paragraphs)
