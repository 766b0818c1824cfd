"""What has been stated of each view, and what of it cannot be true together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cemnode.evaluation.sheets.diagnoses import Diagnosis, worst
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.headings import Field
from cemnode.evaluation.sheets.options import squeezed
from cemtrain.data.dataset import LesionType, Pathology, Polygon
from cemtrain.data.site.archive import Found

MAX_OUTLINES = 100  # in one view

_PATHOLOGIES: dict[Diagnosis | None, Pathology] = {
    Diagnosis.NORMAL: "normal",
    Diagnosis.BENIGN: "benign",
    Diagnosis.HIGH_RISK: "benign",
    Diagnosis.MALIGNANT: "malignant",
}
_LESION_TYPES: dict[str, LesionType] = {
    "mass": "mass",
    "massenhancement": "mass",
    "enhancingmass": "mass",
    "nonmass": "non-mass",
    "nonmassenhancement": "non-mass",
    "nme": "non-mass",
}


def read_lesion_type(text: str) -> LesionType | None:
    """None if `text` is neither a mass nor non-mass enhancement."""
    return _LESION_TYPES.get(squeezed(text))


@dataclass(frozen=True)
class GivenOutline:
    """A box or an outline in the stored matrix. Without a diagnosis, it has the view's."""

    points: Polygon
    diagnosis: Diagnosis | None
    place: str


@dataclass
class Labels:
    """What is stated of one view. Values are kept with the place that first gave them."""

    diagnoses: dict[Diagnosis, str] = field(default_factory=dict)  # of the view as a whole
    outlines: list[GivenOutline] = field(default_factory=list)
    said_normal: str = ""  # where, if it is stated outright and not only that there is no cancer
    facts: dict[tuple[Field, str], tuple[Any, str]] = field(default_factory=dict)
    birads: int | None = None
    lesion_types: set[LesionType] = field(default_factory=set)
    is_biopsied: bool = False
    shares_diagnoses: bool = False  # they were stated of its breast, and not of this view alone

    def state(self, name: Field, value: object, place: str, reader: str = "") -> None:
        """Note a fact of which there is only one. Raises `SheetError` for a second."""
        known, earlier = self.facts.setdefault((name, reader), (value, place))
        if known != value:
            hint = (
                "; if readers differ, add a reader column or --map worksheet=reader"
                if name is Field.BPE
                else ""
            )
            raise SheetError(f"{place}: its {name} contradicts {earlier}{hint}")

    def value(self, name: Field) -> Any:
        """A fact that has no reader, such as the site, or None."""
        return self.facts.get((name, ""), (None,))[0]

    @property
    def grades(self) -> dict[str, int]:
        """Each reader's BPE grade, in the order of their names."""
        return {
            reader: grade
            for (name, reader), (grade, _) in sorted(self.facts.items())
            if name is Field.BPE
        }

    @property
    def diagnosis(self) -> Diagnosis | None:
        """The most serious one of the view and its outlines."""
        return worst([*self.diagnoses, *filter(None, (each.diagnosis for each in self.outlines))])

    @property
    def pathology(self) -> Pathology | None:
        """The class to train on. High-risk lesions are benign, and inconclusive ones have none."""
        return _PATHOLOGIES.get(self.diagnosis)

    def pathology_of(self, outline: GivenOutline) -> Pathology | None:
        """The class of one outline."""
        return _PATHOLOGIES.get(outline.diagnosis or worst(self.diagnoses))

    def contradictions(self) -> Iterator[str]:
        """A sentence for each statement that cannot be right beside the others."""
        lesions = {place: each for each, place in self.diagnoses.items()}
        lesions |= {each.place: each.diagnosis for each in self.outlines if each.diagnosis}
        for place, diagnosis in lesions.items():
            if self.said_normal and diagnosis is not Diagnosis.NORMAL:
                yield f"{place}: it has a lesion, but {self.said_normal} says normal"
        stated = {_PATHOLOGIES.get(each) for each in self.diagnoses} - {"normal"}
        for outline in self.outlines:
            if outline.diagnosis is Diagnosis.NORMAL or not (outline.diagnosis or stated):
                yield f"{outline.place}: a lesion needs a pathology, of its own or of its breast"
            elif not outline.diagnosis and len(stated) > 1:
                yield f"{outline.place}: the breast has several diagnoses; which is this lesion's?"
        if len(self.outlines) > MAX_OUTLINES:
            yield f"{self.outlines[-1].place}: a view may have {MAX_OUTLINES} outlines at most"


@dataclass
class Statements:
    """The labels of all views, a sentence for each problem, and notes for the user."""

    labels: dict[Found, Labels] = field(default_factory=lambda: defaultdict(Labels))
    problems: list[str] = field(default_factory=list)
    spoilt: set[tuple[str, str]] = field(default_factory=set)  # breasts that a problem touches
    notes: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def reject(self, problem: str, views: Iterable[Found] = ()) -> None:
        """Note a problem, and that the labels of the breasts in `views` cannot be trusted."""
        self.problems.append(problem)
        self.spoilt.update(view.breast for view in views)

    def check(self) -> None:
        """Once all labels are gathered, reject the breasts whose labels contradict each other."""
        cancers = {f.breast for f, each in self.labels.items() if each.pathology == "malignant"}
        for found, labels in self.labels.items():
            # A breast's benign biopsy does not make a view benign if another shows its cancer.
            if labels.shares_diagnoses and found.breast in cancers and not labels.said_normal:
                labels.diagnoses.setdefault(Diagnosis.MALIGNANT, "")
            for contradiction in labels.contradictions():
                self.reject(contradiction, [found])
        self.problems = list(dict.fromkeys(self.problems))

    @property
    def usable(self) -> dict[Found, Labels]:
        """The views that have a pathology or a BPE grade, and no problem."""
        return {
            found: labels
            for found, labels in self.labels.items()
            if found.breast not in self.spoilt and (labels.pathology or labels.grades)
        }
