"""Which views a row of a sheet is about."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.sheets.dates import read_date
from cemnode.evaluation.sheets.headings import IDENTIFIERS, Field
from cemnode.evaluation.sheets.identifiers import IdIndex
from cemnode.evaluation.sheets.records import Record, Source
from cemnode.study.position import VIEWS
from cemtrain.data.site.archive import Found


class Matcher:
    """An index of the archive's views by their identifiers, for the `records` of one sheet."""

    def __init__(
        self, views: Sequence[Found], records: Sequence[Record], window: EvaluationSettings
    ) -> None:
        self._window = window
        self._views: dict[Field, dict[str, list[Found]]] = {
            field: defaultdict(list) for field in IDENTIFIERS
        }
        for found in views:
            for field, value in _identifiers(found):
                self._views[field][value].append(found)
        self._ids = {
            field: IdIndex(known, (record.text(field) for record in records))
            for field, known in self._views.items()
        }

    def views_of(self, record: Record) -> list[Found]:
        """One image, or the views of one study that fit the side and view. Raises `SheetError`."""
        # Spreadsheets mangle IDs and dates, so beside an image's UID they have no say.
        if record.text(Field.IMAGE_UID):
            views = self._named(record, Field.IMAGE_UID)
        else:
            views = self._of_one_study(record)
        if sides := record.sides:
            fitting = [view for view in views if view.header.position.laterality in sides]
            views = _some(record, Field.SIDE, fitting)
        if name := record.value(Field.VIEW, _read_view, "a view such as CC or MLO"):
            fitting = [view for view in views if view.header.position.view == name]
            views = _some(record, Field.VIEW, fitting)
        return views

    def views_in_doubt(self, record: Record) -> list[Found]:
        """The views that a row may be about, if it fits no single study or side."""
        for field in IDENTIFIERS:
            if ids := self._ids[field].find(record.text(field)):
                return [view for each in ids for view in self._views[field][each]]
        return []

    def _named(self, record: Record, field: Field) -> list[Found]:
        ids = self._ids[field].find(record.identifier(field))
        return _some(record, field, [view for each in ids for view in self._views[field][each]])

    def _of_one_study(self, record: Record) -> list[Found]:
        if not (fields := [field for field in IDENTIFIERS if record.text(field)]):
            raise record.error("it has no image_uid, patient_id or accession")
        views = self._named(record, fields[0])
        for field in fields[1:]:
            named = self._named(record, field)
            views = _some(record, field, [view for view in views if view in named])
        dated = Field.STUDY_DATE if record.text(Field.STUDY_DATE) else Field.DATE
        # Where day and month may be either way round, the patient's studies decide, or fail to.
        if days := record.days(dated):
            views = _some(record, dated, [view for view in views if _days(view) & days])
            if len({day for view in views for day in _days(view)}) > 1:
                raise record.ambiguous_date(dated)
        elif fields == [Field.PATIENT_ID] and (day := record.day(Field.OUTCOME_DATE)):
            fitting = [view for view in views if self._is_in_time(record, day, view)]
            views = _some(record, Field.OUTCOME_DATE, fitting)
        if len({view.person for view in views}) > 1:
            raise record.error("it fits several patients; format the IDs as text, or add accession")
        if len({view.header.study_uid for view in views}) > 1:
            raise record.error("it fits several studies; add accession or study_date")
        return views

    def _is_in_time(self, record: Record, outcome: date, view: Found) -> bool:
        """As in the node: a biopsy is near its exam, and an all-clear is long after it."""
        window = self._window
        delays = [(outcome - day).days for day in _days(view)]
        diagnoses = record.diagnoses
        if diagnoses and all(
            each.source is Source.FOLLOW_UP and not each.diagnosis.is_cancer for each in diagnoses
        ):
            return any(delay >= window.follow_up_days for delay in delays)
        return any(
            -window.pathology_days_before <= d <= window.pathology_days_after for d in delays
        )


def _identifiers(found: Found) -> list[tuple[Field, str]]:
    header = found.header
    return [
        *((Field.IMAGE_UID, uid) for uid in found.image_uids),
        (Field.STUDY_UID, header.study_uid),
        (Field.PATIENT_ID, header.listing.patient_id),
        (Field.ACCESSION, header.listing.accession),
    ]


def _days(view: Found) -> set[date]:
    return read_date(view.header.listing.study_date)


def _read_view(text: str) -> str | None:
    return text.upper() if text.upper() in VIEWS else None


def _some(record: Record, field: Field, views: list[Found]) -> list[Found]:
    if not views:
        raise record.error(f"no view fits its {field} {record.text(field)!r}")
    return views
