"""Import CDD-CESM (doi:10.7937/29kw-ae92) from the layout of its official download."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args

import numpy as np

from cemnode.analysis.results import BPE_LEVELS
from cemnode.evaluation.label_sheets import Row, SheetError, index_rows, read_table
from cemtrain.data.dataset import CASES_FILE, Case, CaseSet, Density, Polygon
from cemtrain.data.descriptors import descriptors, lesion_type
from cemtrain.errors import DataError
from cemtrain.output_folder import OutputFolder

TABLES = Path(__file__).parents[1] / "tables"
FOLD_COUNT = 5
PATHOLOGY = "Pathology Classification/ Follow up"
DENSITY = "Breast density (ACR)"
MASS_WORKSHEET = "mass enhancement_description"
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")


def import_cdd_cesm(
    source: Path, out: Path, folds: Path, grades: Path
) -> tuple[CaseSet, list[str]]:
    """Write the data set to `out`. Also returns notes on whatever was left out."""
    columns = ["Image_name", "Patient_ID", "Side", "Type", "View", "BIRADS", "Machine", PATHOLOGY]
    workbook = _find(source, "*manual?annotations*.xlsx")
    rows = read_table(workbook, columns)
    # Density is stated on the rows of the LE pictures only.
    densities = {_name(row["Image_name"]): row[DENSITY].upper() for row in rows}
    masses = _read_masses(workbook)
    outlines = _read_outlines(_find(source, "*hand?drawn?segmentations*.csv"))
    fold_of = index_rows(
        read_table(folds, ["Patient_ID", "fold"]),
        lambda row: (row.integer("Patient_ID"), row.integer("fold")),
    )
    readings = index_rows(read_table(grades, ["Image_name", "reading_1"]), _readings)
    pictures = {
        _name(path.name): path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")
    }

    folder = OutputFolder(out)
    folder.check([CASES_FILE])

    def copy(name: str) -> str | None:
        if name not in pictures:
            return None
        file = f"images/{name}{pictures[name].suffix.lower()}"
        folder.write({file: pictures[name].read_bytes()})
        return file

    cases: dict[str, Case] = {}
    without_file = []
    for row in rows:
        if row.choice("Type", ["CESM", "DM"]) == "DM":
            continue
        name = _name(row["Image_name"])
        patient = row.integer("Patient_ID")
        if name in cases:
            raise DataError(f"{row.place}: {name} is listed twice")
        if not (recombined := copy(name)):
            without_file.append(name)
            continue
        pathology = row.choice(PATHOLOGY, ["malignant", "benign", "normal"])
        has_lesion = pathology != "normal"
        density = densities.get(name.replace("_CM_", "_DM_"))
        cases[name] = Case.model_validate(
            {
                "name": name,
                "patient": patient,
                "side": row.choice("Side", ["L", "R"]),
                "view": row.choice("View", ["CC", "MLO"]),
                "fold": fold_of.get(patient, patient % FOLD_COUNT),
                "scanner": str(row.integer("Machine")),
                "pathology": pathology,
                # The data do not record biopsies; BI-RADS 4 and up calls for one.
                "biopsied": pathology == "malignant" or bool(re.search("[4-6]", row["BIRADS"])),
                "outlines": outlines.get(name, []),
                "lesion_type": lesion_type(row["Findings"]) if has_lesion else None,
                "descriptors": descriptors(row["Findings"], masses.get(name)) if has_lesion else {},
                "bpe_readings": readings.get(name, []),
                "recombined": recombined,
                "low_energy": copy(name.replace("_CM_", "_DM_")),
                "birads": max(re.findall("[0-6]", row["BIRADS"]), default=None),
                "age": row.integer("Age") if row["Age"] else None,
                "density": density if density in get_args(Density) else None,
            }
        )
    if not cases:
        raise DataError(f"{source} holds none of the recombined pictures that its workbook lists")
    dataset = CaseSet(out, list(cases.values()))
    dataset.save()
    remarks = {
        "rows have no picture": without_file,
        "pictures have no row": [name for name in pictures if "_CM_" in name and name not in cases],
        "images with a lesion have no outline": [
            case.name for case in dataset.cases if case.pathology != "normal" and not case.outlines
        ],
        "images have no BPE reading": [c.name for c in dataset.cases if not c.bpe_readings],
        "images are of patients without a listed fold, who go to patient number mod 5": [
            case.name for case in dataset.cases if case.patient not in fold_of
        ],
    }
    return dataset, [f"{len(n)} {text}, such as {n[0]}" for text, n in remarks.items() if n]


def _find(source: Path, pattern: str) -> Path:
    found = sorted(p for p in source.rglob(pattern) if not p.name.startswith((".", "~")))
    if len(found) != 1:
        raise DataError(f"expected one file like {pattern} under {source}, found {len(found)}")
    return found[0]


def _name(text: str) -> str:
    """Tables and files disagree about extensions and trailing spaces."""
    return re.sub(r"\s*\.(jpe?g|png)$", "", text.strip(), flags=re.IGNORECASE).upper()


def _read_masses(workbook: Path) -> dict[str, Row]:
    """The rows that describe enhancing masses, by image. A workbook may lack that sheet."""
    columns = ["Image_name", "Mass margin"]
    try:
        rows = read_table(workbook, columns, worksheet=MASS_WORKSHEET)
    except SheetError:
        return {}
    return {_name(row["Image_name"]): row for row in rows}


def _readings(row: Row) -> tuple[str, list[int]]:
    levels = [row.one_of(text, BPE_LEVELS, "a reading") for text in row.starting_with("reading")]
    return _name(row["Image_name"]), list(map(BPE_LEVELS.index, levels))


def _read_outlines(path: Path) -> dict[str, list[Polygon]]:
    outlines = defaultdict(list)
    for row in read_table(path, ["#filename", "region_shape_attributes"]):
        if polygon := _polygon(row):
            outlines[_name(row["#filename"])].append(polygon)
    return outlines


def _polygon(row: Row) -> Polygon:
    """A VIA shape as a polygon. Points have no extent, and come back empty."""
    try:
        shape = {
            k.lower(): v for k, v in json.loads(row["region_shape_attributes"] or "{}").items()
        }
        match shape.get("name", "point").lower():
            case "point":
                return []
            case "polygon" | "polyline":
                return list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
            case "circle" | "ellipse":
                angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
                rx, ry = (shape["r"],) * 2 if "r" in shape else (shape["rx"], shape["ry"])
                ring = (rx * np.cos(angles) + 1j * ry * np.sin(angles)) * np.exp(
                    1j * shape.get("theta", 0)
                )
                return [
                    (round(shape["cx"] + z.real, 2), round(shape["cy"] + z.imag, 2)) for z in ring
                ]
            case other:
                raise ValueError(f"unknown shape {other}")
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise DataError(f"{row.place}: the outline cannot be read ({error})") from error
