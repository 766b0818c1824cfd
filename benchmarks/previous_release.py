"""Release 0.3.1, taken from the repository's history, to be timed beside the working tree."""

import compileall
import shutil
import subprocess
from pathlib import Path

COMMIT = "64327bd"
NOW, BEFORE = "Now", "0.3.1"


def releases(folder):
    """By name, the words that make a command's `python -m` run that release, compiled already."""
    root = Path(__file__).parents[1]
    archive = folder / "0.3.1.tar"
    subprocess.run(["git", "-C", root, "archive", "--output", archive, COMMIT], check=True)
    shutil.unpack_archive(archive, old := folder / "0.3.1", filter="data")
    trees = {NOW: root, BEFORE: old}
    for tree in trees.values():
        for package in ("cemnode", "training"):
            compileall.compile_dir(tree / package, quiet=1)
    return {
        name: ["env", "-C", str(tree), f"PYTHONPATH={tree}:{tree / 'training'}"]
        for name, tree in trees.items()
    }
