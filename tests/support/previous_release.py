"""Release 0.3.1, taken from the repository's history."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMIT = "64327bd"


def is_in_history():
    """False in a shallow clone or a source archive."""
    command = ["git", "-C", ROOT, "cat-file", "-e", COMMIT]
    return bool(shutil.which("git")) and not subprocess.run(command, capture_output=True).returncode


def unpack_release(folder, *parts):
    """Returns a new folder in `folder` with these parts of the release, or else all of it."""
    archive = folder / "0.3.1.tar"
    subprocess.run(["git", "-C", ROOT, "archive", "--output", archive, COMMIT, *parts], check=True)
    shutil.unpack_archive(archive, folder / "0.3.1", filter="data")
    return folder / "0.3.1"


def running_from(tree):
    """The words before a command that make its `python -m` take the packages of `tree`."""
    return ["env", "-C", str(tree), f"PYTHONPATH={tree}:{tree / 'training'}"]
