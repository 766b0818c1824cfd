"""How well marks become lesions, from the released detector's out-of-fold predictions.

    python -m benchmarks.lesions DATA SIZES

DATA is CDD-CESM as `cemtrain import cdd-cesm` wrote it. SIZES is a CSV file with the `image`,
`rows` and `columns` that its pictures had before they were stretched, at about 0.1 mm a pixel.
"""

import csv
import math
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from cemnode.analysis.findings import mass_score
from cemnode.analysis.findings.outlines import longest_axis
from cemnode.analysis.lesions import describe, place
from cemnode.analysis.lesions.joining import join, may_be_same
from cemnode.analysis.lesions.sightings import Projection, Sighting
from cemnode.analysis.models import Models
from cemnode.analysis.results import Finding
from cemnode.analysis.view import PICTURE_SIDE
from cemnode.imaging.nipple import find_nipple
from cemnode.study.position import Position
from cemtrain.data.dataset import CaseSet
from cemtrain.data.lesions import lesions_of
from cemtrain.data.pictures import ORIGINAL_SPACING_MM, read_channels
from cemtrain.evaluate.prediction_tables import TABLE_FILE, detections_from_table
from cemtrain.evaluate.predictions import MIN_IOU, Detection
from cemtrain.export.validation import DetectorValidation

FOLDS = {"Folds 1 to 3": (1, 2, 3), "Folds 0 and 4": (0, 4), "All folds": range(5)}


@dataclass
class MarkedView:
    """A picture with marks, in the node's terms."""

    detection: Detection
    projection: Projection
    marks: list[Finding]
    on_largest: list[Finding]  # the marks that find the largest true lesion
    measurements: np.ndarray | None  # from which the first of those gets its mass score

    @property
    def case(self):
        return self.detection.case

    @property
    def true_depth(self):
        """The middle of the largest true lesion, as a share of the picture's width."""
        return self.projection.frame.boxes_from_stored(self.detection.lesions[0])[0, ::2].mean()


def marked_views(dataset, sizes_file):
    """The views of the released detector's table that have a mark and a known size."""
    bundle = Models.read().detector
    manifest = bundle.manifest
    table = detections_from_table((bundle.folder / TABLE_FILE).read_text(), dataset)
    with sizes_file.open() as file:
        sizes = {r["image"]: (int(r["rows"]), int(r["columns"])) for r in csv.DictReader(file)}
    views = []
    for raw, each in zip(table, DetectorValidation(manifest, table).detections, strict=True):
        if each.case.name not in sizes or not each.marks.any() or not len(each.lesions):
            continue
        size = np.array(sizes[each.case.name])
        breast = read_channels(dataset, each.case, with_low_energy=False)[0].recombined
        picture = breast.resized(tuple(np.rint(size * PICTURE_SIDE / size.max()).astype(int)))
        position = Position(each.case.side, each.case.view)
        nipple = find_nipple(picture, position.is_from_above)
        spacing = tuple(size * ORIGINAL_SPACING_MM / each.shape)
        shapes = {
            n: (list(map(breast.frame.points_from_stored, each.outlines[n])), score)
            for n, score in enumerate(manifest.calibration.apply(raw.scores))
            if each.marks[n]
        }
        marks = {n: _mark(each, n, *shape, manifest.threshold) for n, shape in shapes.items()}
        hits = [n for n in marks if each.overlaps[0, n] >= MIN_IOU]
        measured = mass_score.measurements(*shapes[hits[0]], manifest.threshold) if hits else None
        projection = Projection(position, breast.frame, nipple, spacing, knows_top=True)
        views.append(
            MarkedView(each, projection, [*marks.values()], [marks[n] for n in hits], measured)
        )
    return views


def _mark(detection, number, outline, view_score, threshold):
    return Finding(
        box=detection.boxes[number].tolist(),
        score=detection.scores[number],
        reported=True,
        outline=[polygon.tolist() for polygon in detection.outlines[number]] or None,
        mass_score=mass_score.from_outline(outline, view_score, threshold),
    )


def figures(views):
    """Each figure as the observations that it is the mean of; errors are summed up by medians."""
    results = defaultdict(list)
    breasts = defaultdict(list)
    for view in views:
        breasts[view.case.breast].append(view)
    single = []
    for own in breasts.values():
        joined = join({view.projection: view.marks for view in own})
        found = [view for view in own if view.on_largest]
        if found:
            _describe_largest(found, joined, results)
        is_one_cancer = all(
            view.case.pathology == "malignant" and len(view.detection.lesions) == 1 for view in own
        )
        if is_one_cancer and {view.case.view for view in found} == {"CC", "MLO"}:
            single += found
            results["One cancer gives one lesion and no other"].append(len(joined) == 1)
            together = {id(_lesion_with(view.on_largest[0], joined)) for view in found}
            results["Its strongest marks are joined"].append(len(together) == 1)
    for first, second in permutations(single, 2):
        gap = abs(first.true_depth - second.true_depth)
        views = first.case.view, second.case.view
        if views == ("CC", "MLO") and first.case.patient != second.case.patient and gap >= 1 / 3:
            pair = (Sighting(view.projection, view.on_largest[:1]) for view in (first, second))
            is_joined = may_be_same(*pair)
            results["Other patients', a third or more apart, are joined"].append(is_joined)
            if gap < 0.4:
                results["The same, only 0.33 to 0.40 apart"].append(is_joined)
    return results


def _lesion_with(mark, joined):
    return next(lesion for lesion in joined if any(mark in each.marks for each in lesion))


def _describe_largest(views, joined, results):
    """Score the lesion that has the strongest mark on a breast's largest true lesion."""
    strongest = max(views, key=lambda view: view.on_largest[0].score)
    sightings = _lesion_with(strongest.on_largest[0], joined)
    lesion = describe(1, sightings, joined, {})
    true_mm = max(map(_true_diameter_mm, views))
    if lesion.diameter_mm:
        results["Median error of the diameter"].append(abs(lesion.diameter_mm / true_mm - 1))
        results["Median ratio to the true diameter"].append(lesion.diameter_mm / true_mm)
    if truth := strongest.case.lesion_type:
        results["Has a type"].append(lesion.type is not None)
        if lesion.type:
            results[f"A true {truth} with a type has the right one"].append(lesion.type == truth)
            results[f'"{lesion.type}" is right'].append(lesion.type == truth)
    for name in ("quadrant", "depth", "nipple_distance_mm"):
        results[f"Has a {name}"].append(getattr(lesion, name) is not None)
    results["Has a quadrant or a half"].append(bool(lesion.quadrant or lesion.half))
    alone = [depth for each in sightings if (depth := place.depth([each]))]
    if len(alone) == 2:
        results["Each view alone gives the same depth"].append(alone[0] == alone[1])


def _true_diameter_mm(view):
    outlines = lesions_of(view.case, view.detection.shape)[0].outlines
    pixel = view.projection.spacing_mm[::-1]
    return math.dist(*longest_axis([np.multiply(outline, pixel) for outline in outlines]))


def mass_weights(views):
    """The weights of the mass score that fit the radiologists' types best."""
    typed = [view for view in views if view.on_largest and view.case.lesion_type]
    is_mass = [view.case.lesion_type == "mass" for view in typed]
    model = LogisticRegression(C=10).fit([view.measurements[:-1] for view in typed], is_mass)
    return np.append(model.coef_, model.intercept_)


def report(views):
    for name, values in sorted(figures(views).items()):
        if name.startswith("Median"):
            print(f"  {name}: {np.median(values):.2f} of {len(values)}")
        else:
            print(f"  {name}: {np.mean(values):.1%} ({sum(values)} of {len(values)})")


if __name__ == "__main__":
    everything = marked_views(CaseSet.load(Path(sys.argv[1])), Path(sys.argv[2]))
    tuning = [view for view in everything if view.case.fold in FOLDS["Folds 1 to 3"]]
    print("Weights of the mass score:", mass_weights(tuning).round(2).tolist())
    for title, folds in FOLDS.items():
        print(title)
        report([view for view in everything if view.case.fold in folds])
