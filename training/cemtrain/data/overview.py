"""What a data set holds, in counts and in sentences."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cemnode.analysis.results import BPE_LEVELS
from cemtrain.data.dataset import Case, CaseSet, is_box
from cemtrain.output_folder import OutputFolder
from cemtrain.pages import Table

NOTES_FILE = "import-notes.txt"
COLUMNS = ("Views", "malignant", "benign", "normal", "No box", *BPE_LEVELS, "With LE", "Refused")


def counts(dataset: CaseSet) -> Table:
    """How many views have each label, overall, by fold and by site."""
    groups = {"All": dataset.cases}
    for fold in sorted({case.fold for case in dataset.cases}):
        groups[f"Fold {fold}"] = dataset.fold(fold)
    for site in sorted({case.scanner for case in dataset.cases}):
        groups[f"Site {site}"] = [case for case in dataset.cases if case.scanner == site]
    return {name: _row(cases) for name, cases in groups.items()}


def _row(cases: Sequence[Case]) -> dict[str, int]:
    tally: Counter[str | None] = Counter({"Views": len(cases)})
    for case in cases:
        tally[case.pathology] += 1
        tally[None if case.bpe_consensus is None else BPE_LEVELS[case.bpe_consensus]] += 1
        tally["No box"] += case.pathology in ("malignant", "benign") and not case.outlines
        tally["With LE"] += case.low_energy is not None
        tally["Refused"] += case.is_refused
    return {"Patients": len({case.patient for case in cases})} | {c: tally[c] for c in COLUMNS}


def remarks(dataset: CaseSet) -> list[str]:
    """How the labels were understood, so that a misreading shows at once."""
    cases = dataset.cases
    outlines = [each for case in cases for each in (*case.outlines, *case.benign_outlines)]
    boxes = sum(map(is_box, outlines))
    said = []
    if pathologies := Counter(case.pathology for case in cases if case.pathology):
        said.append(f"Views by pathology: {_listed(pathologies)}.")
        said.append(f"Lesions drawn as boxes: {boxes}; as outlines: {len(outlines) - boxes}.")
    if readers := Counter(reader for case in cases for reader in case.readings_by_reader):
        said.append(f"Views by reader of BPE: {_listed(readers)}.")
    refusals = Counter(case.cutout.refusal for case in cases if case.cutout and case.is_refused)
    for why, count in refusals.items():
        said.append(f"{count} views count as misses, as the node refuses them: {why}.")
    return said


def save_import_notes(dataset: CaseSet, notes: Sequence[str]) -> None:
    """Keep what the import left out, for the contact sheet. The notes must name no patient."""
    OutputFolder(dataset.folder).write({NOTES_FILE: "".join(f"{n}\n" for n in notes).encode()})


def import_notes(dataset: CaseSet) -> list[str]:
    """What `save_import_notes` kept, if anything."""
    path = dataset.folder / NOTES_FILE
    return path.read_text("utf-8").splitlines() if path.exists() else []


def _listed(tally: Counter[Any]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(tally.items()))
