"""A study's folder of results. No file in it is replaced or deleted unless `analyze` wrote it."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cemnode.analysis.results import StudyResult
from cemnode.errors import CemnodeError
from cemnode.pipeline.files import read_attributes
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import Output
from cemnode.reports.render.preview import as_png
from cemnode.study.attributes import text
from cemnode.study.header import PRODUCT

RESULT_FILE = "result.json"
STAMP_FILE = ".inputs"  # a hash of the inputs, and then the names of the files
MAX_RESULT_BYTES = 100_000_000
_UNFINISHED = "0" * 64  # a hash that no inputs have
_OUTPUT_NAME = re.compile(r"(sr|cad_sr|(heatmap|gsps|seg)-\d+)\.dcm")


class ForeignFile(CemnodeError):
    """A file that the command did not write is where one of its own would go."""

    def __str__(self) -> str:
        return f"cemnode did not write {self.args[0]}, and will not replace it; use another --out"


@dataclass(frozen=True)
class ResultFolder:
    """It may be missing, or hold a site's own files as well."""

    path: Path

    def finished(self, stamp: str) -> StudyResult | None:
        """The result of an earlier run with the same `stamp`, if all its files are still here."""
        earlier, *names = self._stamp_lines() or [""]
        is_whole = names and all((self.path / name).exists() for name in names)
        return self._result() if earlier == stamp and is_whole else None

    def own_files(self) -> set[str]:
        """The names of the files that an earlier run wrote."""
        stamp, *listed = self._stamp_lines() or [""]
        if re.fullmatch("[0-9a-f]{64}", stamp):  # it also vouches for files that were damaged since
            own = {STAMP_FILE, *(n for n in listed if _maker(self.path / n) in (PRODUCT, None))}
            own.add(RESULT_FILE)
        elif result := self._result():
            own = {RESULT_FILE, *(self._unlisted_outputs() if result.is_reportable else ())}
        else:
            return set()
        return own & {path.name for path in self.path.iterdir() if not path.is_symlink()}

    def write(self, result: StudyResult, outputs: Sequence[Output], stamp: str = "") -> None:
        """Replace an earlier run's files. With a `stamp`, a later run can resume from these.

        Raises `ForeignFile` before it changes anything.
        """
        files = {RESULT_FILE: result.model_dump_json(indent=2).encode() + b"\n"}
        for output in outputs:
            files[f"{output.name}.dcm"] = output.content
            if output.kind is OutputKind.HEATMAP:
                files[f"{output.name}.png"] = as_png(output.content)
        if stamp or result.is_reportable:
            files[STAMP_FILE] = "\n".join([stamp or _UNFINISHED, *files]).encode()
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise ForeignFile(self.path)
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        own = self.own_files()
        for path in self.path.iterdir():
            if path.name in files and path.name not in own:
                raise ForeignFile(path)
        # The result goes last and comes first, as it is what shows the others to be ours.
        for name in sorted(own, key=lambda name: name == RESULT_FILE):
            (self.path / name).unlink()
        for name, content in files.items():
            _write_new(self.path / name, content)

    def _unlisted_outputs(self) -> Iterator[str]:
        """Those of a run that was interrupted, or of a partial result of 0.3.1."""
        for path in self.path.iterdir():
            if _OUTPUT_NAME.fullmatch(path.name) and is_made_by_cemnode(path):
                yield path.name
                if path.name.startswith(OutputKind.HEATMAP):
                    yield f"{path.stem}.png"

    def _result(self) -> StudyResult | None:
        path = self.path / RESULT_FILE
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size < MAX_RESULT_BYTES:
                result = StudyResult.model_validate_json(path.read_bytes())
                return result if "software_version" in result.model_fields_set else None
        return None

    def _stamp_lines(self) -> list[str]:
        with suppress(OSError, ValueError):
            return (self.path / STAMP_FILE).read_text().splitlines()
        return []


def folder_name(study_uid: str) -> str:
    """The UID itself where it is one; anything else might be a path."""
    if re.fullmatch(r"[0-9][0-9.]{0,63}", study_uid):
        return study_uid
    return "study-" + hashlib.sha256(study_uid.encode(errors="replace")).hexdigest()[:24]


def is_made_by_cemnode(path: Path) -> bool:
    """Whether this is an output or a phantom image."""
    return _maker(path) == PRODUCT


def _maker(path: Path) -> str | None:
    """None for what is not readable DICOM."""
    with suppress(CemnodeError):
        return text(read_attributes(path), "Manufacturer") if path.is_file() else None
    return None


def _write_new(path: Path, content: bytes) -> None:
    """Half a file could not be told from a stranger's, so it is not left behind."""
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()
        raise
