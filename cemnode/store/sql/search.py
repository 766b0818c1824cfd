"""Find a study by words that are typed otherwise than the sender wrote them."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from sqlalchemy import ColumnElement, SQLColumnExpression, and_, false, or_, true

MAX_WORDS = 8
MAX_CHARACTERS = 400

_Text = SQLColumnExpression[str]

# Letters that Unicode does not take apart, as a plain keyboard has them.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
    | {"þ": "th"}
)
# The other usual spelling, as in Mueller and Aagaard.
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}
_LARGE_KANA = str.maketrans("ァィゥェォッャュョヮ", "アイウエオツヤユヨワ")
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WRITTEN_DATES = (
    re.compile(rf"\b{_DAY}[ -]?{_MONTH}[ -]?(?P<year>\d{{4}})\b"),
    re.compile(rf"\b{_MONTH} {_DAY},? (?P<year>\d{{4}})\b"),
)


def search_text(values: Iterable[str]) -> str:
    """What is stored to find a study by. A change to it needs a migration that renews it."""
    parts = [part for value in values for part in _name_parts(value)]
    return " ".join(dict.fromkeys(spelling for part in parts for spelling in _spellings(part)))


def is_in(text: _Text, word: str) -> ColumnElement[bool]:
    """Whether `word`, in any of its spellings, is part of a `search_text`."""
    return or_(*(text.contains(spelling) for spelling in _spellings(word)))


def fits(
    words: str, has_word: Callable[[str], ColumnElement[bool]], study_date: _Text, uid: _Text
) -> ColumnElement[bool]:
    """Whether each of the typed words passes `has_word`, or is the DICOM date or the UID."""
    typed = unicodedata.normalize("NFKC", words[:MAX_CHARACTERS]).replace("\0", " ").casefold()
    for pattern in _WRITTEN_DATES:
        typed = pattern.sub(_as_numbers, typed)
    conditions = []
    for word in [word for word in re.split(r"[\s,^=]+", typed) if _spellings(word)][:MAX_WORDS]:
        on_day = [study_date.startswith(start) for start in _date_starts(word)]
        conditions.append(or_(uid == word, has_word(word), *on_day))
    if not conditions:
        return false() if typed.strip() else true()
    return and_(*conditions)


def _name_parts(value: str) -> list[str]:
    """Split at DICOM's separators, except within a name that is written without spaces."""
    parts: list[str] = []
    for group in unicodedata.normalize("NFKC", value).split("="):
        components = group.split("^")
        is_spaceless = any(unicodedata.east_asian_width(letter) == "W" for letter in group)
        parts += ["".join(components)] if is_spaceless else components
    return parts


def _spellings(word: str) -> list[str]:
    """In lower case, of letters and digits alone; so none holds a wildcard of SQL."""
    lower = unicodedata.normalize("NFKC", word.casefold())
    both = _folded(lower), _folded(lower.translate(_SPELLED_OUT))
    return [spelling for spelling in dict.fromkeys(both) if spelling]


def _folded(lower: str) -> str:
    kept = []
    for letter in unicodedata.normalize("NFKD", lower):
        if letter.isdecimal():
            kept.append(str(int(letter)))
        elif letter.isalnum() and unicodedata.category(letter) != "Lm":  # as typed apostrophes are
            kept.append(letter)
    plain = "".join(kept).casefold().translate(_PLAIN).translate(_KATAKANA).translate(_LARGE_KANA)
    return unicodedata.normalize("NFC", plain)  # Hangul syllables stay whole


def _as_numbers(date: re.Match[str]) -> str:
    return f"{date['year']}-{_MONTHS.index(date['month']) + 1}-{date['day']}"


def _date_starts(word: str) -> list[str]:
    """The days or months, as DICOM writes them, that `word` may mean."""
    if not re.fullmatch(r"(\d{1,4}[-./年月]){1,2}\d{1,4}[.月日]?", word):
        return []
    fields = re.findall(r"\d+", word)
    numbers = [f"{int(field):02}" for field in fields]
    if len(fields[0]) == 4:
        return ["".join(numbers)]
    if len(fields) == 2:
        return [numbers[1] + numbers[0]] if len(fields[1]) == 4 else []
    day, month, year = numbers
    if len(year) == 2:
        year = f"20{year}"
    # With dots the day comes first everywhere; with slashes or dashes that depends on the country.
    return [year + month + day] if "." in word else [year + month + day, year + day + month]
