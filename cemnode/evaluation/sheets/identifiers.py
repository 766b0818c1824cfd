"""Find the IDs that a sheet means, after a spreadsheet has taken them for numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable


def loose_id(text: str) -> str:
    """An ID in lower case, or a number without leading zeros, separators and zero decimals."""
    if text.isascii() and text.isalnum():  # as nearly all are
        return (text.lstrip("0") or "0") if text.isdigit() else text.lower()
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"\d{1,3}([,.\s']\d{3})+([.,]0{1,2})?|\d+([.,]0{1,2})?", text):
        digits = re.sub(r"\D", "", re.sub(r"[.,]0{1,2}$", "", text))
        return digits.lstrip("0") or "0"
    return text.casefold()


class IdIndex:
    """The `known` IDs, looked up by those that are `written` in one column of a sheet."""

    def __init__(self, known: Iterable[str], written: Iterable[str]) -> None:
        self._known: dict[str, set[str]] = defaultdict(set)
        for each in filter(None, known):
            self._known[loose_id(each)].add(each)
        self._has_kept_zeros = any(re.fullmatch(r"0\d+", each) for each in written)

    def find(self, text: str) -> list[str]:
        """The IDs that `text` may stand for. `7` is both 7 and 007, unless the sheet kept zeros."""
        alike = self._known.get(loose_id(text), set())
        if text in alike and (self._has_kept_zeros or not text.isdigit()):
            return [text]
        return sorted(alike)
