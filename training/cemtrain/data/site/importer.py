"""Write a data set of breasts as the node cuts them out, and a key to their source."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from cemnode.config import Config, every_core
from cemnode.errors import InternalError, UnusableImage, WorkerDied
from cemnode.evaluation.pseudonyms import Secrets, user_secret_file
from cemnode.evaluation.sheets.headings import Field
from cemnode.pipeline import tasks
from cemnode.pipeline.files import read_attributes
from cemnode.pipeline.workers import Workers
from cemnode.spreadsheet import may_replace, write_csv
from cemnode.store.evaluation.exams import SECRET_FILE
from cemnode.study.attributes import text
from cemtrain.data.dataset import Case, CaseSet, Cutout, Pathology, Polygon, new_private_folder
from cemtrain.data.labels.statements import Labels
from cemtrain.data.site.archive import Found
from cemtrain.data.site.cutting import Cut, cut_out
from cemtrain.data.site.patients import Placement, Split, place_patients
from cemtrain.data.site.template import KEYS, keys_of
from cemtrain.errors import DataError

KEY_COLUMNS = ("case", *KEYS, "study_uid", "file")
OLDEST = 90  # higher ages are so rare that they would name a patient


@dataclass(frozen=True)
class Target:
    """Where a data set and its key go, and how its patients are dealt into folds."""

    out: Path
    key: Path
    split: Split

    def check(self) -> None:
        """Raise `DataError` if the key may not be written there."""
        if self.out.resolve() in self.key.resolve().parents:
            raise DataError("the key names patients, so it must lie outside the data set's folder")
        if not may_replace(self.key, KEY_COLUMNS):
            raise DataError(
                f"cemtrain did not write {self.key}, and will not replace it; name another --key"
            )


@dataclass(frozen=True)
class _Entry:
    """One view with its labels and its place in the data set."""

    found: Found
    labels: Labels
    patient: Placement
    study: int
    fold: int

    @property
    def name(self) -> str:
        view = re.findall(r"\w+", self.found.view.label)
        return "_".join([f"P{self.patient.number}", f"S{self.study}", *view])


def write_dataset(
    labels: Mapping[Found, Labels], target: Target, config: Config, skips_bad: bool
) -> tuple[CaseSet, list[str]]:
    """Write the labelled views and their key. Also returns a sentence for each misplaced lesion.

    Such a lesion raises `DataError`, or with `skips_bad` has its view left out.
    """
    target.check()
    by_person = defaultdict(list)
    for found in sorted(labels, key=lambda each: each.header.uid):
        by_person[found.person].append(found)
    strata = {person: _stratum([labels[f] for f in own]) for person, own in by_person.items()}
    with (
        place_patients(strata, target.split, _secrets(config)) as placed,
        new_private_folder(target.out) as images,
    ):
        entries = [
            entry
            for person, patient in placed.items()
            for entry in _entries(by_person[person], labels, patient)
        ]
        cases = []
        rows = []
        problems = []
        for entry, cut in zip(entries, _cut_all(entries, images, config), strict=True):
            if misplaced := _misplaced(entry, cut):
                problems += misplaced
                for name in filter(
                    None, [cut.recombined, cut.low_energy, *cut.window_free.values()]
                ):
                    (images / name).unlink()
            else:
                cases.append(_case(entry, cut))
                rows.append(_key_row(entry))
        if problems and not (skips_bad and cases):
            raise DataError("\n".join(["nothing was imported:", *problems]))
        write_csv(target.key, [KEY_COLUMNS, *rows])
        dataset = CaseSet(target.out, cases)
        dataset.save()
    return dataset, problems


def _secrets(config: Config) -> Secrets:
    """The user's, and the node's too, so that a node under another account knows the patients."""
    of_node = config.node.data_dir / SECRET_FILE
    if config.evaluation and os.access(of_node, os.R_OK):
        return Secrets.open(user_secret_file(), of_node)
    return Secrets.open(user_secret_file())


def _stratum(own: Sequence[Labels]) -> tuple[str, str, int]:
    stated = {labels.pathology for labels in own}
    pathology = next((each for each in ("malignant", "benign", "normal") if each in stated), "")
    grades = [grade for labels in own for grade in labels.grades.values()]
    return pathology, own[0].value(Field.SITE) or "", max(grades, default=-1)


def _entries(
    views: Sequence[Found], labels: Mapping[Found, Labels], patient: Placement
) -> Iterator[_Entry]:
    """One patient's views. A fold that the sheet gives for any of them counts for the rest."""
    studies = list(dict.fromkeys(found.header.study_uid for found in views))
    stated = [labels[found].value(Field.FOLD) for found in views]
    for found, own in zip(views, stated, strict=True):
        fold = next(each for each in (own, *stated, patient.fold) if each is not None)
        yield _Entry(found, labels[found], patient, studies.index(found.header.study_uid) + 1, fold)


def _cut_all(entries: Sequence[_Entry], images: Path, config: Config) -> list[Cut]:
    with closing(Workers(every_core(config).limits.workers)) as workers:
        workers.start(tasks.Decoder(config.limits.decode_seconds))
        jobs = []
        for entry in entries:
            stem = images / entry.name
            outlines = [each.points for each in entry.labels.outlines]
            future = workers.submit(cut_out, entry.found.view, entry.found.copies, stem, outlines)
            jobs.append((future, stem, outlines))
        cuts = []
        for future, stem, outlines in tqdm(jobs, "Importing", unit="view", disable=None):
            try:
                cuts.append(future.result())
            except (UnusableImage, WorkerDied, InternalError) as error:
                cuts.append(Cut.refused(stem, str(error), outlines))
    return cuts


def _misplaced(entry: _Entry, cut: Cut) -> list[str]:
    pairs = zip(entry.labels.outlines, cut.outlines, strict=True)
    return [f"{given.place}: its lesion lies outside the breast" for given, o in pairs if not o]


def _key_row(entry: _Entry) -> list[str]:
    header = entry.found.header
    file = entry.found.copies[header.uid][0]
    return [entry.name, *keys_of(entry.found), header.study_uid, str(file)]


def _case(entry: _Entry, cut: Cut) -> Case:
    labels = entry.labels
    header = entry.found.header
    attributes = read_attributes(entry.found.copies[header.uid][0])
    age = labels.value(Field.AGE)
    # As in Ripaud et al., non-mass wins where a view has both.
    lesion_type = max(labels.lesion_types, default=None)

    def outlines_of(pathology: Pathology | None) -> list[Polygon]:
        pairs = zip(labels.outlines, cut.outlines, strict=True)
        own = [tuple(o) for given, o in pairs if o and labels.pathology_of(given) == pathology]
        return [list(outline) for outline in sorted(set(own))] if pathology else []

    return Case(
        name=entry.name,
        patient=entry.patient.number,
        pseudonyms=entry.patient.pseudonyms,
        side=header.position.laterality,
        view=header.position.view,
        fold=entry.fold,
        scanner=labels.value(Field.SITE) or text(attributes, "ManufacturerModelName") or "unknown",
        pathology=labels.pathology,
        biopsied=labels.pathology == "malignant" or labels.is_biopsied,
        outlines=outlines_of(labels.pathology),
        benign_outlines=outlines_of("benign") if labels.pathology == "malignant" else [],
        lesion_type=None if labels.pathology == "normal" else lesion_type,
        bpe_readings=list(labels.grades.values()),
        bpe_readers=list(labels.grades),
        birads=labels.birads,
        age=age and min(age, OLDEST),
        density=labels.value(Field.DENSITY),
        recombined=f"images/{cut.recombined}",
        low_energy=cut.low_energy and f"images/{cut.low_energy}",
        cutout=Cutout(
            study=entry.study,
            extent_mm=cut.extent_mm,
            digest=cut.digest,
            refusal=cut.refusal,
            kinds=tuple(sorted(header.kinds)),
            window_free={role: f"images/{name}" for role, name in cut.window_free.items()},
        ),
    )
