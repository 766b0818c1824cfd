"""Read pathology and follow-up in the usual terms. Text is understood whole, or not at all."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

MAX_CHARACTERS = 500


class Diagnosis(StrEnum):
    """What is known of a breast, from the least to the most serious."""

    NORMAL = "normal"
    BENIGN = "benign"
    HIGH_RISK = "high_risk"
    INCONCLUSIVE = "inconclusive"  # a cancer is neither shown nor ruled out
    MALIGNANT = "malignant"

    @property
    def is_cancer(self) -> bool | None:
        """None if that is not known. High-risk lesions are not cancers."""
        return None if self is Diagnosis.INCONCLUSIVE else self is Diagnosis.MALIGNANT


def worst(diagnoses: Iterable[Diagnosis]) -> Diagnosis | None:
    """The most serious one, or None if there are none."""
    return max(diagnoses, key=list(Diagnosis).index, default=None)


_TYPE = (
    "(?:ductal|duct|lobular|mammary|breast|mucinous|colloid|tubular|medullary|(?:micro)?papillary|"
    "metaplastic|apocrine|cribriform|inflammatory|neuroendocrine|adenoid cystic|mixed|pleomorphic|"
    "tubulo ?lobular|secretory|squamous(?: cell)?|encapsulated|intracystic)"
)
_SPREADING = "(?:(?:micro ?)?invasive|infiltrating|metastatic)"
# One spelling for each of these, in this order. "Ca" may also be calcium, or circa.
_SPELLINGS = {
    rf"\b({_SPREADING}(?: {_TYPE})*) ca\b": r"\1 carcinoma",
    rf"\b({_TYPE}) ca\b(?! plus|(?: ;)? \d)": r"\1 carcinoma",
    r"\bca(?= in situ|(?: of)?(?: the)? breast$)": "carcinoma",
    r"\badeno ?ca\b": "adenocarcinoma",
    rf"\b(?:in situ|non ?invasive) ((?:{_TYPE} )*(?:carcinoma|cancer))": r"\1 in situ",
    r"(?<!ductal and )\blobular (?:carcinoma|cancer) in situ": "lcis",
    "not otherwise specified": "nos",
}
# The first that fits is taken, so a phrase comes before the words in it.
_TERMS = {
    Diagnosis.HIGH_RISK: (
        "lcis|lobular (?:intraepithelial )?neoplasia|lin|adh|alh|fea|aidep|"
        "atypical (?:(?:intra)?ductal |lobular )?(?:hyperplasia|proliferation)|"
        "(?:flat epithelial )?atypia|radial scar|(?:complex|radial) sclerosing lesion|"
        "(?:atypical |scleros(?:ed|ing) )?(?:papilloma(?:tosis)?|papillary lesion)|"
        "(?:borderline )?phyllodes|mucocele like lesion|high risk|b3[ab]?|"
        "uncertain malignant potential|8520/2|d05[.]0\\d?"
    ),
    Diagnosis.INCONCLUSIVE: (
        "inconclusive|indeterminate|equivocal|inadequate|insufficient|non ?diagnostic|pending|"
        "unsatisfactory|awaited|unknown|lost to follow up|suspicious(?: (?:for|of) malignancy)?|"
        "b[14]|c[134]"
    ),
    Diagnosis.MALIGNANT: (
        f"(?:{_SPREADING} )?(?:{_TYPE} (?:and )?){{0,3}}"
        "(?:(?:(?:adeno)?carcinoma|cancer)(?: in situ)?|idc|ilc|imc|dcis|nst|tnbc)|"
        "(?:invasive|infiltrating) (?:ductal|lobular)|(?:of )?no special type|"
        "(?:micro ?|lymphovascular )?invasion|lvi|metastas[ie]s|(?:lymph )?nodes? positive|"
        "malignant phyllodes|malignan(?:t|cy|cies)|paget(?: s|s)?(?: disease)?|(?:angio)?sarcoma|"
        "lymphoma|b5[a-d]?|c5|c50(?:[.]\\d+)?|d05[.]1\\d?|[89]\\d{3}/3|8500/2"
    ),
    Diagnosis.BENIGN: (
        "benign (?:phyllodes|fibroepithelial)|benign|non ?malignant|fibroadenomat(?:oid|ous)|fa|"
        "(?:(?:complex|cellular|juvenile|giant|myxoid|hyalini[sz]ed|calcified) )?fibroadenoma|"
        "(?:(?:tubular|lactating|lactational|ductal|nipple|apocrine) )?adenoma|"
        "fibro ?cystic(?: disease)?|fcc|(?:apocrine |oil |epiderm(?:al|oid) (?:inclusion )?)?cyst|"
        "(?:sclerosing |blunt duct |fibro)?adenosis|fibrosis|fat necrosis|pash|scar|granuloma|"
        "(?:lactational|post ?(?:surgical|operative|biopsy)) change|"
        "foreign body reaction|gyna?ecomastia|myofibroblastoma|angiolipoma|"
        "pseudoangiomatous stromal hyperplasia|(?:usual )?(?:ductal |epithelial )?hyperplasia|udh|"
        "columnar cell|apocrine (?:metaplasia|change)|abscess|"
        "(?:granulomatous |periductal |plasma cell )?(?:mastitis|inflammation)|"
        "hamartoma|lipoma|ha?emangioma|ha?ematoma|seroma|galactocele|(?:duct(?:al)? )?ectasia|"
        "(?:intramammary|reactive) lymph node|(?:diabetic |fibrous )?mastopathy|"
        "b2|c2|d24(?:[.]\\d)?|9010/0"
    ),
    Diagnosis.NORMAL: "normal|healthy|unremarkable|no (?:finding|abnormality|lesion)",
}
_TERM = re.compile(
    "|".join(f"(?P<{name.name}>(?:{terms})s?(?= |$))" for name, terms in _TERMS.items())
)
_ANY_CANCER = re.compile("(?:breast )?(?:malignan(?:t|cy)|cancer|carcinoma)s?")
_NEGATION = re.compile(
    "(?:(?:no|without) (?:evidence|signs?) (?:of|for)|negative for|free (?:of|from)|absence of|"
    "without|no|not)(?: interval)?(?= |$)"
)
_CLEAR = re.compile(
    "(?:follow up )?(?:neg(?:ative)?|ned|nem|stable|(?:cancer|disease) free|"
    "no (?:evidence of )?(?:disease|recurrence))"
    "(?: follow up)?(?: (?:at|after|for) \\d+ (?:month|year)s?)?"
)
# What describes a lesion and cannot change its diagnosis.
_DETAIL = re.compile(
    "(?:(?:nuclear |nottingham |histologic(?:al)? )?grade (?:[123]|i{1,3})(?:/3| of 3)?|g[123]|"
    "(?:low|intermediate|high)(?: nuclear)? grade|p?t(?:is|1mi|[1-4][a-d]?)|p?n[0-3x]|"
    "(?:ductal|lobular|mucinous|(?:micro)?papillary|medullary|apocrine) (?:feature|type)s?|"
    "classic(?:al)?|residual|recurrent|acute|chronic|florid|concordant|component|ductal|"
    "(?:lymph )?nodes? neg(?:ative)?|lymph nodes?|fibro(?:adipose|fatty|glandular)|"
    "(?:core )?biopsy|"
    "margins? (?:clear|free|involved|neg(?:ative)?)|(?:clear|free|involved) margins?|"
    "(?:well|moderately|poorly) differentiated|triple negative|luminal [ab]|"
    "(?:er|pg?r|hr|her ?2|ki ?67)(?: (?:pos(?:itive)?|neg(?:ative)?|\\d+))?|"
    "\\d+(?:[.]\\d+)? ?[mc]m|"
    "(?:at|after|for) \\d+ (?:month|year)s?|follow up|multifocal|multicentric|focal|extensive|"
    "comedo|solid|cribriform|necrosis|(?:micro)?calcifications?|simple|stromal|intraductal|nos|"
    "breast|tissue|parenchyma|changes?|lesions?|tumou?r|cells|findings?|type|seen|identified|"
    "interval|of (?:the )?breast|a)(?= |$)"
)
_JOIN = re.compile("(?:,|/|and|or|nor|with|plus)(?= |$)")


@lru_cache(maxsize=4096)  # a sheet repeats few terms
def read_diagnosis(text: str, clear: Diagnosis = Diagnosis.BENIGN) -> Diagnosis | None:
    """The most serious diagnosis that `text` affirms, or None if any of it is not understood.

    Text that only rules cancer out, such as "no evidence of malignancy", gives `clear`.
    """
    if len(text) > MAX_CHARACTERS:
        return None
    rest = _spaced(text)
    if _CLEAR.fullmatch(rest):
        return clear
    if rest in ("positive", "positive for malignancy"):
        return Diagnosis.MALIGNANT
    affirmed = []
    rules_out_cancer = False
    for part in re.split(r";|\bbut\b", rest):
        if (clause := _clause(part)) is None:
            return None
        affirmed += clause.affirmed
        rules_out_cancer |= clause.rules_out_cancer
    if Diagnosis.MALIGNANT in affirmed and (rules_out_cancer or Diagnosis.INCONCLUSIVE in affirmed):
        return None
    return worst(affirmed) or (clear if rules_out_cancer else None)


class _Clause(NamedTuple):
    affirmed: list[Diagnosis]
    rules_out_cancer: bool


def _clause(text: str) -> _Clause | None:
    """What the text between two semicolons says. A negation reaches no further than that."""
    affirmed = []
    rules_out_cancer = False
    is_negated = False
    lacks_object = False  # as in "carcinoma not seen", where the negation points backwards
    joint = ""  # what came between the last term and this one
    while text := text.lstrip():
        if match := _TERM.match(text):
            diagnosis = Diagnosis[str(match.lastgroup)]
            is_any_cancer = bool(_ANY_CANCER.fullmatch(match[0]))
            is_listed = joint in ("or", "nor") or (joint == "," and " or " in text)
            is_listed |= is_any_cancer and joint in ("and", "/")
            if is_negated and (lacks_object or is_listed):
                rules_out_cancer |= is_any_cancer
            elif is_negated and (diagnosis is Diagnosis.MALIGNANT or joint not in ("", ",")):
                return None  # "no atypia, DCIS" can be read both ways
            else:
                affirmed.append(diagnosis)
            lacks_object = False
            joint = ""
        elif match := _NEGATION.match(text):
            is_negated = True
            lacks_object = True
        elif match := _JOIN.match(text):
            joint = match[0]
            if lacks_object or (joint in ("or", "nor") and not is_negated):
                return None
        elif lacks_object or not (match := _DETAIL.match(text)):
            return None
        text = text[match.end() :]
    return None if lacks_object else _Clause(affirmed, rules_out_cancer)


def _spaced(text: str) -> str:
    """Lower case, with single spaces between words and signs, and full stops as semicolons."""
    text = re.sub(r"\binv\b\.?", "invasive ", text.casefold().strip(" ."))
    text = re.sub(r"\b(?:[a-z]\.){2,}[a-z]\b", lambda dotted: dotted[0].replace(".", ""), text)
    text = re.sub(r"\.(?!\d)|\n", ";", text)
    text = re.sub(r"\b(er|pg?r|hr|her-?2) ?\(?[+-]", r"\1 ", text)
    text = re.sub(r"\(-\)|-$", " not", text)  # as in "malignancy (-)"
    text = re.sub(r"[-_()'\u2019\u2013:%]", " ", text.replace("+", " plus ").replace("&", " and "))
    text = re.sub(r"([;,]|/(?!\d))", r" \1 ", text)
    text = re.sub(r"\b([bc]) (\d)", r"\1\2", " ".join(text.split()))
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return text
