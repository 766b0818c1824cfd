"""The standard character sets (PS3.3 C.12.1.1.2) that pydicom 3.0 does not read correctly."""

from pydicom import charset

# Python's codec, the escape sequence that switches to it, and its terms in Specific Character Set.
_CHARACTER_SETS = (
    # Latin-9, which pydicom does not know and reads as Latin-1.
    ("iso8859_15", b"\x1b-b", ("ISO_IR 203", "ISO 2022 IR 203")),
    # Under its own name for this codec, pydicom leaves the escape sequences in the text.
    ("gb2312", b"\x1b$)A", ("ISO 2022 IR 58",)),
)


def register_character_sets() -> None:
    """Add them to pydicom's tables, for the whole process. Call it before any file is read."""
    for codec, escape, terms in _CHARACTER_SETS:
        charset.python_encoding.update(dict.fromkeys(terms, codec))
        charset.CODES_TO_ENCODINGS[escape] = codec
        charset.ENCODINGS_TO_CODES[codec] = escape
