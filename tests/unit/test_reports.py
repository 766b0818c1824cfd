import subprocess
import sys

from cemnode.analysis.results import BPE_LEVELS
from cemnode.reports.codes import BPE_GRADES, PrivateCode, private
from cemnode.reports.wording import Heading


def modules_after(script):
    script += "; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_private_codes_keep_their_released_values():
    codes = {code.name: private(code).value for code in PrivateCode}
    released = {
        "SUSPICION_SCORE": "SUSPICION",
        "BREAST_SCORE": "BREAST_SUSPICION",
        "BOX_LONG_SIDE": "BOX_LONG",
        "BOX_SHORT_SIDE": "BOX_SHORT",
        "BPE": "BPE",
        "BPE_MINIMAL": "BPE_MINIMAL",
        "BPE_MILD": "BPE_MILD",
        "BPE_MODERATE": "BPE_MODERATE",
        "BPE_MARKED": "BPE_MARKED",
        "ASSESSMENT": "ASSESSMENT",
        "NOT_ASSESSED": "NOT_ASSESSED",
    }
    assert codes.items() >= released.items()
    headings = {heading.name: private(heading).value for heading in Heading}
    released = {
        "RESULT": "RESULT",
        "NOTICE": "NOTICE",
        "NOT_ASSESSED": "NOT_ASSESSED",
        "MISSING_VIEWS": "MISSING_VIEWS",
        "LOSSY": "LOSSY",
        "REPLACES": "REPLACES",
        "BPE": "BACKGROUND_PAREN",
        "BPE_BY_VIEW": "BPE_BY_VIEW",
        "DETECTION_LIMITS": "LIMITS_OF_DETECT",
        "BPE_LIMITS": "LIMITS_OF_BPE_GR",
        "SCORE_MEANING": "MEANING_OF_SCORE",
        "ALGORITHM": "ALGORITHM",
    }
    assert headings.items() >= released.items()


def test_each_bpe_grade_has_the_code_of_its_level():
    assert tuple(private(code).meaning.lower() for code in BPE_GRADES) == BPE_LEVELS


def test_the_main_process_does_not_load_highdicom():
    modules = modules_after(
        "import cemnode.cli.serve, cemnode.cli.analyze, cemnode.cli.studies.one_study"
    )
    assert {"highdicom", "pydicom.sr"}.isdisjoint(modules)


def test_a_worker_loads_neither_the_network_nor_the_database_library():
    modules = modules_after(
        "import cemnode.pipeline.tasks, cemnode.reports.outputs as o; o.load_builders()"
    )
    assert "highdicom" in modules
    assert {"pynetdicom", "sqlalchemy"}.isdisjoint(modules)
