"""DICOM validators, whose exit status says too little: their output is parsed."""

import subprocess


def _lines(*command):
    finished = subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False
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
