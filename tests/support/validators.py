"""DICOM validators, whose exit status says too little: their output is parsed."""

import os
import re
import subprocess

# Without these, PixelMed's style sheets pass the limits of Java's XML library.
JAVA_OPTIONS = [
    *(f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("ExprGrp", "ExprOp", "TotalOp")),
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
]
_PIXELMED_HARMLESS = [
    r"Picked up JAVA_TOOL_OPTIONS|Found \w+ IOD$|Found Root Template",
    r"Root Template Validation Complete$|IOD validation complete$",
    # Qualitative evaluations and viewer labels go beyond its copy of TID 1500, which is extensible.
    r'Warning: .*("Qualitative Evaluations"\)/.*|\(VIEWER_LABEL,.*): Content Item not in template$',
    r'Warning: .*"(Comment|Depth|Type of enhancement)"\): Content Item not in template$',
    # Its own tables have stray spaces in these meanings.
    r"Warning: .*: Code \(111(024|025|234),DCM,.* has different code meaning",
    # They also give this one a capital, which the standard does not.
    r'Warning: .*\(399110001,SCT,"tangential"\) has different code meaning',
]


def _lines(*command):
    environment = os.environ | {"JAVA_TOOL_OPTIONS": " ".join(JAVA_OPTIONS)}
    finished = subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False, env=environment
    )
    return (finished.stdout + finished.stderr).splitlines()


def dciodvfy(path):
    """Errors and warnings, but for the remark on the private coding scheme."""
    lines = _lines("dciodvfy", "-new", path)
    assert lines, "dciodvfy printed nothing"
    return [x for x in lines if x.startswith(("Error", "Warning")) and "<99CEMNODE>" not in x]


def dsrdump(path):
    lines = _lines("/usr/bin/dsrdump", path)
    assert any("CONTAINER" in line for line in lines), lines
    informational = ("ISO_IR 192", "template constraints")
    problems = [line for line in lines if line.startswith(("W:", "E:", "F:"))]
    return [line for line in problems if not any(text in line for text in informational)]


def dcmpschk(path):
    lines = _lines("/usr/bin/dcmpschk", path)
    return [] if "W: Test passed." in lines else lines


def pixelmed(path):
    """Every line that is neither progress nor a known false alarm."""
    lines = _lines("DicomSRValidator", path)
    assert any(line.startswith("Found Root Template") for line in lines), lines
    assert "IOD validation complete" in lines
    return [line for line in lines if not re.match("|".join(_PIXELMED_HARMLESS), line)]
