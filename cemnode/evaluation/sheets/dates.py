"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta

from cemnode.evaluation.sheets.options import DateOrder, words

EXCEL_EPOCH = date(1899, 12, 30)
YEARS = range(1990, 2100)

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_TIME = re.compile(r"(?<=\d)(,?\s+|T)\d\d?:\d\d.*")
_WEEKDAY = re.compile(r"^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b", re.IGNORECASE)
_NUMBERS = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")


def read_date(text: str, order: DateOrder | None = None) -> set[date]:
    """The days that `text` may mean: none if it is no date, and two if `order` would decide."""
    if by_order := _by_order(text):
        return {day for each, day in by_order.items() if order in (None, each)}
    text = _TIME.sub("", text)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        day = EXCEL_EPOCH + timedelta(int(text[:5]))
        return _day(day.year, day.month, day.day)
    if match := re.fullmatch(r"(\d{4})(\d\d)(\d\d)([.,]0+)?", text):
        return _day(int(match[1]), int(match[2]), int(match[3]))
    if match := re.fullmatch(r"(\d{4})[-/. 年] ?(\d\d?)[-/. 月] ?(\d\d?)[.日]?", text):
        return _day(*map(int, match.groups()))
    return _with_month_name(_WEEKDAY.sub("", text))


def order_of(column: Iterable[str]) -> DateOrder | None:
    """The order that a column's dates prove, if some do and none disagrees."""
    proven = {order for text in column if len(fits := _by_order(text)) == 1 for order in fits}
    return proven.pop() if len(proven) == 1 else None


def is_half_converted(column: Sequence[str]) -> bool:
    """Whether Excel seems to have read these dates in the wrong order.

    It then swaps day and month wherever it can, and leaves the other dates as text.
    """
    converted = [day for text in column if text.endswith(" 00:00:00") for day in read_date(text)]
    as_text = [fits for text in column if "/" in text and (fits := _by_order(text))]
    may_be_swapped = bool(converted) and all(day.day <= 12 for day in converted)
    return may_be_swapped and {len(fits) for fits in as_text} == {1}


def _by_order(text: str) -> dict[DateOrder, date]:
    """The day for each order in which a date of three numbers, with the year last, exists."""
    if not (match := _NUMBERS.fullmatch(_TIME.sub("", text))):
        return {}
    first, second, year = map(int, match.group(1, 3, 4))
    days = {DateOrder.DAY_FIRST: _day(year, second, first)}
    if match[2] != "." or not days[DateOrder.DAY_FIRST]:  # with points, the day is first
        days[DateOrder.MONTH_FIRST] = _day(year, first, second)
    return {order: day for order, found in days.items() for day in found}


def _with_month_name(text: str) -> set[date]:
    parts = [word for word in words(text) if word not in ("st", "nd", "rd", "th", "of")]
    numbers = [int(part) for part in parts if part.isdecimal() and len(part) <= 4]
    months = [
        number
        for part in parts
        for number, name in enumerate(_MONTHS, 1)
        if len(part) >= 3 and name.startswith(part)
    ]
    if (len(parts), len(numbers), len(months)) != (3, 2, 1):
        return set()
    day, year = reversed(numbers) if numbers[0] in YEARS else numbers
    return _day(year, months[0], day)


def _day(year: int, month: int, day: int) -> set[date]:
    year += 2000 if year < 100 else 0
    if year in YEARS:
        with suppress(ValueError):
            return {date(year, month, day)}
    return set()
