"""Sheets of outcomes as people and spreadsheets write them."""

import argparse
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemnode.evaluation.sheets.dates import read_date
from cemnode.evaluation.sheets.diagnoses import read_diagnosis
from cemnode.evaluation.sheets.grids import SheetError
from cemnode.evaluation.sheets.identifiers import IdIndex
from cemnode.evaluation.sheets.options import SheetOptions, add_sheet_options
from cemnode.evaluation.sheets.outcomes import read_outcomes

TERMS = {
    "malignant": """IDC|DCIS|ilc|B5|B5b|B 5a|Invasive ductal carcinoma, grade 2, ER+ PR- HER2-|
        carcinoma in situ|High-grade DCIS with comedo necrosis|DCIS, no invasive carcinoma|IDC/DCIS|
        IDC + DCIS|fibroadenoma and ILC|Paget's disease|malignant phyllodes tumour|8500/3|C50.4|
        invasive carcinoma NST (14 mm)|no atypia; tubular carcinoma|LCIS with ILC|Cancer|
        invasive ductal and lobular carcinoma|papillary carcinoma|carcinoma of no special type|
        invasive ductal ca|Inv. lobular Ca. grade 2/3|ductal ca in situ|breast CA|Ca breast|adenoca|
        microinvasive DCIS|DCIS with microinvasion|LCIS with micro-invasion|DCIS, no invasion|TNBC|
        metastatic carcinoma|lymph node metastasis|pleomorphic ILC|residual DCIS|
        invasive carcinoma with lobular features, pT1c N0|IDC, not otherwise specified|
        encapsulated papillary carcinoma|ductal and lobular carcinoma in situ|IDC HR+ HER2 3+|
        D.C.I.S.|in situ carcinoma|non-invasive ductal carcinoma|IDC with DCIS component|
        invasive carcinoma of no special type (ductal)|IDC, lymph node negative, margins clear|
        ILC, nodes positive""",
    "benign": """Fibroadenoma|B2|No evidence of malignancy.|negative for malignancy|not malignant|
        non-malignant|benign breast tissue|Fibrocystic changes, no atypia or malignancy|negative|
        no atypia, DCIS or invasive carcinoma; fibrosis|usual ductal hyperplasia|no cancer|PASH|
        hyperplasia without atypia|benign phyllodes tumor|negative for atypia and malignancy|
        No malignant cells seen|cysts|fat necrosis|benign (B2)|no malignancy, fibroadenoma|
        tubular adenoma|complex fibroadenoma|fibrocystic disease|chronic mastitis|scar tissue|
        benign lymph node|benign fibroadipose tissue, concordant|apocrine cyst|no recurrence|
        benign biopsy|post-surgical changes""",
    "high_risk": """ADH|LCIS|Lobular carcinoma in situ|atypical ductal hyperplasia|B3|radial scar|
        papilloma with atypia|high-risk lesion|ADH, no malignancy|8520/2|intraductal papilloma|
        lobular ca in situ|breast lobular carcinoma in situ|classic LCIS|sclerosing papilloma|
        in situ lobular carcinoma|L.C.I.S""",
    "inconclusive": """B4|B1|suspicious for malignancy|pending|inadequate|lost to follow-up|unknown|
        no evidence of malignancy (B1)""",
    "normal": "Normal|no findings|normal breast tissue",
    None: """schwannoma|IDC?|rule out IDC|history of DCIS|no residual carcinoma|no invasion|no IDC|
        no invasive carcinoma|carcinoma not seen|malignancy: no|DCIS negative|ADH or DCIS|no|
        no atypia, DCIS|not benign|cannot exclude malignancy|probably benign|pleomorphic LCIS|1|
        benign, discordant|left IDC|IDC, no malignancy|ER positive|grade 2|malignancy (-)|
        benign Ca++|high risk of cancer|suspicious of DCIS|cyst, no atypia (DCIS)|ca|
        benign ductal Ca++|cyst breast ca. 12 mm|no metastasis|no residual DCIS|recurrence|
        pleomorphic lobular carcinoma in situ|fibroadipose tissue|no microinvasion|
        lymph node negative|margins clear|biopsy|ductal|no biopsy|""",
}


@pytest.mark.parametrize("expected", TERMS)
def test_terms(expected):
    terms = [term.strip() for term in TERMS[expected].split("|")]
    assert {term: read_diagnosis(term) for term in terms} == dict.fromkeys(terms, expected)


@given(
    day=st.dates(date(2000, 1, 1), date(2060, 1, 1)),
    spelling=st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y%m%d",
            "%Y/%m/%d 10:30",
            "%d.%m.%Y",
            "%d.%m.%y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%A, %d %B %Y",
            "%Y-%b-%d",
            "%Y-%m-%dT08:00:00Z",
        ]
    ),
)
def test_dates_that_can_be_read_one_way_only(day, spelling):
    assert read_date(day.strftime(spelling)) == {day}
    assert read_date(str((day - date(1899, 12, 30)).days)) == {day}
    assert read_date(f"{day:%m/%d/%Y}", "mdy") == read_date(f"{day:%d/%m/%y}", "dmy") == {day}


def test_an_id_that_lost_its_zeros_is_found_but_never_guessed():
    known = ["007", "0012", "12", "ab3"]
    index = IdIndex(known, ["7", "12"])
    found = [index.find(text) for text in ("7", "7.0", "AB3", "12", "8")]
    assert found == [["007"], ["007"], ["ab3"], ["0012", "12"], []]
    assert IdIndex(known, ["007", "12"]).find("12") == ["12"]


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments):
        parser = argparse.ArgumentParser()
        add_sheet_options(parser)
        if isinstance(content, str):
            (path := tmp_path / "sheet.csv").write_text(content)
        else:
            content.save(path := tmp_path / "sheet.xlsx")
        sheet = read_outcomes(path, SheetOptions.from_arguments(parser.parse_args(arguments)))
        said = [(o.patient_id, o.side, o.diagnosis, o.date and str(o.date)) for o in sheet.outcomes]
        return sheet.problems or said

    return read


def workbook(**worksheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in worksheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize(
    "text",
    [
        "MRN,Name,Breast,Biopsy date,Histology\n7,Doe,Left,2025-02-13,IDC\n7,,R,13/02/2025,B2",
        "Pathology 2025\n\nPatient #;Date;Left breast;Right breast;Notes\n7;13.2.25;DCIS;cyst;ok",
        "ID\tdate\tPathology L\tresult_right\n7\t45701\tB5a\tno evidence of malignancy",
        ",hospital no.,date,side,cancer,follow-up\n0,7,20250213,l,yes,\n1,7,20250213,r,,benign",
    ],
)
def test_usual_headings(read, text):
    assert read(text) == [("7", "L", "malignant", "2025-02-13"), ("7", "R", "benign", "2025-02-13")]


def test_the_order_of_day_and_month_comes_from_the_column_or_the_user(read):
    text = "MRN,side,date,pathology\n1,L,01/02/2025,IDC\n"
    assert "may have the day or the month first" in read(text)[0]
    assert read(text, "--date-order", "mdy")[0][3] == "2025-01-02"
    assert read(text + "2,L,13/02/2025,IDC")[0][3] == "2025-02-01"
    assert "row 2" in read(text + "2,L,13/02/2025,IDC\n3,L,02/13/2025,IDC")[0]


def test_only_an_all_clear_needs_no_side(read):
    text = "MRN,pathology,follow up\n1,,negative\n2,,\n"
    assert read(text) == [("1", "L", "normal", None), ("1", "R", "normal", None)]
    assert ["needs a side" in each for each in read(text + "3,IDC,\n4,cyst,")] == [True, True]


@pytest.mark.parametrize(
    "text",
    [
        "MRN,follow-up\n1,no evidence of malignancy",
        "MRN,outcome\n1,negative follow-up at 24 months",
        "MRN,source,result\n\uff11,Imaging follow-up,negative",
    ],
)
def test_follow_up_is_told_from_tissue(tmp_path, text):
    (path := tmp_path / "sheet.csv").write_text(text)
    outcomes = read_outcomes(path, SheetOptions()).outcomes
    assert {(o.patient_id, o.diagnosis, o.source) for o in outcomes} == {
        ("1", "normal", "follow_up")
    }


def test_what_is_not_known_stops_the_reading_until_it_is_mapped(read):
    text = "MRN,Seite,Ward,Result\n1,li,4,1\n1,R,4,schwannoma\n1,R,4,tbc"
    with pytest.raises(SheetError, match="'Seite', 'Ward' might narrow"):
        read(text)
    columns = ["--map", "seite=side", "--map", "Ward=ignore"]
    assert "row 3: Result is 'schwannoma'" in read(text, *columns)[1]
    values = ["li=left", "Result:1=IDC", "Schwannoma=benign", "tbc=ignore"]
    said = read(text, *columns, *(f"--map={each}" for each in values))
    assert said == [("1", "L", "malignant", None), ("1", "R", "benign", None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MRN,pathology,Notes\n1,normal,left", "'Notes' might narrow"),
        ("MRN,pathology\n1,normal,left", "'column C' might narrow"),
        ("MRN,side,breast,pathology\n1,L,R,IDC", "both hold side"),
        (",Left\nMRN,pathology\n1,normal", "stands above the headings"),
        ("Name,pathology\nDoe,IDC", "no header row"),
    ],
)
def test_sheets_that_could_be_misread(read, text, message):
    with pytest.raises(SheetError, match=message):
        read(text)


def test_every_worksheet_is_read_and_merged_cells_fill_their_range(read):
    header = ["MRN", "side", "date", "pathology"]
    day = datetime(2025, 2, 1)
    book = workbook(
        First=[["Title"], header, [1, "L", day, "cyst"], [None, None, day, "IDC"]],
        Notes=[["IDC", "invasive ductal carcinoma"]],
        Right=[["MRN", "pathology"], [2, "ADH"]],
    )
    for area in ("A1:D1", "A3:A4", "B3:B4"):
        book["First"].merge_cells(area)
    assert read(book) == [
        ("1", "L", "benign", "2025-02-01"),
        ("1", "L", "malignant", "2025-02-01"),
        ("2", "R", "high_risk", None),
    ]
    book.create_sheet("More").append([3, "L", day, "IDC"])
    with pytest.raises(SheetError, match="worksheet More"):
        read(book)
    assert len(read(book, "--map", "More=ignore")) == 3
    book["Right"].title = "Excluded"
    with pytest.raises(SheetError, match="worksheet Excluded"):
        read(book, "--map", "More=ignore")


def test_what_a_spreadsheet_has_spoilt_is_named(read):
    assert "rounded its patient_id" in read("MRN,side,pathology\n1.23457E+11,L,IDC")[0]
    unworked = workbook(A=[["MRN", "side", "pathology"], [1, "=B9", "normal"]])
    assert "side is '=B9'" in read(unworked)[0]
    dates = [datetime(2025, 3, 2), "13/02/2025"]  # from 03/02/2025, by an American Excel
    with pytest.raises(SheetError, match="swapped day and month"):
        read(workbook(A=[["MRN", "date", "pathology"], *([1, day, "normal"] for day in dates)]))


def test_a_workbook_past_the_limit_is_refused_before_it_is_unfolded(read):
    book = workbook(A=[["MRN", "pathology"], [1, "normal"]])
    book["A"].cell(50_000, 16_000).number_format = "@"
    assert len(read(book)) == 2
    book["A"].merged_cells.add("A3:XFD1048576")
    with pytest.raises(SheetError, match="past the limit"):
        read(book)
