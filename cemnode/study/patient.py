"""Whether the objects of a study are all of one person."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields

from pydicom import Dataset

from cemnode.study.attributes import text


@dataclass(frozen=True)
class Patient:
    """Identifying attributes, reduced so that two spellings of one person compare equal."""

    id: str
    issuer: str
    name: str
    birth_date: str

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "Patient":
        """Only the family and given name count, in their first spelling and any letter case."""
        spellings = text(dataset, "PatientName").split("=")
        family_and_given = next(filter(None, spellings), "").split("^")[:2]
        born = re.sub(r"\D", "", text(dataset, "PatientBirthDate"))
        return cls(
            id=text(dataset, "PatientID"),
            issuer=text(dataset, "IssuerOfPatientID"),
            name=re.sub(r"\W", "", "".join(family_and_given).casefold()),
            birth_date=born if born.strip("0") else "",
        )


NOBODY = Patient("", "", "", "")


def differing_attributes(patients: Collection[Patient]) -> list[str]:
    """The attributes with more than one value. An empty one contradicts nothing."""
    return [
        field.name.replace("_", " ")
        for field in fields(Patient)
        if len({getattr(patient, field.name) for patient in patients} - {""}) > 1
    ]
