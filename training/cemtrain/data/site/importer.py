"""Write a data set of breasts as the node cuts them out, and a key to their source."""

import random
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cemnode.config import Config, every_core
from cemnode.errors import InternalError, UnusableImage, WorkerDied
from cemnode.pipeline import tasks
from cemnode.pipeline.files import read_attributes
from cemnode.pipeline.workers import Workers
from cemnode.spreadsheet import may_replace, write_csv
from cemnode.study.attributes import text
from cemtrain.data.dataset import Case, CaseSet, Cutout
from cemtrain.data.site.archive import Found
from cemtrain.data.site.cutting import Cut, cut_out
from cemtrain.data.site.labels import PATHOLOGIES, Labels
from cemtrain.data.site.template import KEYS, keys_of
from cemtrain.errors import DataError

KEY_COLUMNS = ("case", *KEYS, "study_uid", "file")


@dataclass(frozen=True)
class Split:
    """How patients are dealt into folds."""

    folds: int
    seed: int


def write_dataset(
    labels: Mapping[Found, Labels], out: Path, key: Path, split: Split, config: Config
) -> CaseSet:
    """Write the labelled views to the empty folder `out`, and where they came from to `key`."""
    if out.resolve() in key.resolve().parents:
        raise DataError("the key names patients, so it must lie outside the data set's folder")
    if not may_replace(key, KEY_COLUMNS):
        raise DataError(
            f"cemtrain did not write {key}, and will not replace it; name another --key"
        )
    if out.exists() and any(out.iterdir()):
        raise DataError(f"{out} is not empty; runs depend on a data set, so write a new one")
    places = _numbered(labels, split)
    cases = []
    (out / "images").mkdir(parents=True, mode=0o700)
    try:
        with closing(Workers(every_core(config).limits.workers)) as workers:
            workers.start(tasks.Decoder(config.limits.decode_seconds))
            futures = [
                workers.submit(
                    cut_out,
                    f.view,
                    f.copies,
                    out / "images" / place["name"],
                    list(labels[f].lesions),
                )
                for f, place in places.items()
            ]
            cuts = tqdm(futures, "Importing", unit="view", disable=None)
            for (found, place), future in zip(places.items(), cuts, strict=True):
                try:
                    cut = future.result()
                except (UnusableImage, WorkerDied, InternalError) as error:
                    cut = Cut.refused(
                        out / "images" / place["name"], str(error), list(labels[found].lesions)
                    )
                cases.append(_case(found, labels[found], place, cut))
    except BaseException:
        shutil.rmtree(out / "images")  # so that the command can be repeated
        raise
    rows = [
        [p["name"], *keys_of(f), f.header.study_uid, str(f.copies[f.header.uid][0])]
        for f, p in places.items()
    ]
    write_csv(key, [KEY_COLUMNS, *rows])
    dataset = CaseSet(out, cases)
    dataset.save()
    return dataset


def _numbered(labels: Mapping[Found, Labels], split: Split) -> dict[Found, dict[str, Any]]:
    """Each view's name, patient, study and fold. No number follows an ID or a date."""
    by_person = defaultdict(list)
    for found in sorted(labels, key=lambda each: each.header.uid):
        by_person[found.person].append(found)
    people = sorted(by_person)
    random.Random(split.seed).shuffle(people)

    def stratum(person: str) -> tuple[object, ...]:
        own = [labels[found] for found in by_person[person]]
        worst = max(PATHOLOGIES.index(each.pathology or "normal") for each in own)
        return worst, str(own[0].value("site")), max(max(e.readings, default=-1) for e in own)

    # Dealt like cards from a sorted pack, so each fold gets its share of every stratum.
    dealt = {person: n % split.folds for n, person in enumerate(sorted(people, key=stratum))}
    places = {}
    for patient, person in enumerate(people, 1):
        views = by_person[person]
        studies = list(dict.fromkeys(found.header.study_uid for found in views))
        stated = [fold for found in views if (fold := labels[found].value("fold")) is not None]
        for found in views:
            study = studies.index(found.header.study_uid) + 1
            own = labels[found].value("fold")
            name = "_".join([f"P{patient}", f"S{study}", *re.findall(r"\w+", found.view.label)])
            fold = next(each for each in (own, *stated, dealt[person]) if each is not None)
            places[found] = {"name": name, "patient": patient, "study": study, "fold": fold}
    return places


def _case(found: Found, labels: Labels, place: Mapping[str, Any], cut: Cut) -> Case:
    position = found.header.position
    kinds = labels.lesions.values()
    if None in cut.outlines:
        box = list(labels.lesions)[cut.outlines.index(None)]
        raise DataError(f"{labels.facts['box', box][1].place}: its box lies outside the breast")
    equipment = text(read_attributes(found.copies[found.header.uid][0]), "ManufacturerModelName")
    return Case(
        name=place["name"],
        patient=place["patient"],
        side=position.laterality,
        view=position.view,
        fold=place["fold"],
        scanner=labels.value("site") or equipment or "unknown",
        pathology=labels.pathology,
        biopsied=labels.pathology == "malignant" or bool(labels.value("biopsied")),
        # A case has one kind of outline, so beside a cancer benign lesions count as background.
        outlines=[
            o for o, kind in zip(cut.outlines, kinds, strict=True) if o and kind == labels.pathology
        ],
        bpe_readings=labels.readings,
        recombined=f"images/{cut.recombined}",
        low_energy=cut.low_energy and f"images/{cut.low_energy}",
        cutout=Cutout(
            study=place["study"],
            extent_mm=cut.extent_mm,
            digest=cut.digest,
            refusal=cut.refusal,
            kinds=tuple(sorted(found.header.kinds)),
            window_free={role: f"images/{name}" for role, name in cut.window_free.items()},
        ),
    )
