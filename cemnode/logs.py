"""Logging without patient data. A command sets this up for its process; a library must not."""

import json
import logging
import os
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

from cemnode.errors import CemnodeError

_FORMAT_VARIABLE = "_CEMNODE_LOG_FORMAT"  # how worker processes learn their parent's


class _Text(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Where and what kind. Other libraries' messages may quote an attribute's value."""
        _, error, frames = ei
        cause = getattr(error, "orig", error)  # of a database error
        is_safe = isinstance(error, CemnodeError) or type(cause).__name__ == "OperationalError"
        message = str(cause).partition("\n")[0] if is_safe else getattr(error, "strerror", "")
        return "".join(traceback.format_tb(frames)) + f"{type(error).__name__}: {message}"


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(log_format: str | None = None) -> None:
    """Log to standard error as `text` or `json`; by default as the parent process does."""
    if log_format:
        os.environ[_FORMAT_VARIABLE] = log_format
    is_json = os.environ.get(_FORMAT_VARIABLE) == "json"
    logging.basicConfig()
    for handler in logging.root.handlers:
        handler.setFormatter(_Json() if is_json else _Text("%(asctime)s %(levelname)s %(message)s"))


def quieten_dicom_libraries() -> None:
    """They quote attribute values, which may be a patient's, when they complain."""
    import pydicom

    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE
    for library in ("pydicom", "highdicom", "pynetdicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module=library)
