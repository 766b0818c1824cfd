"""Process-wide settings, which a command may change and a library must not."""

import logging
import warnings

import cv2
import pydicom
import pynetdicom


def configure_process() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # These libraries quote attribute values, which may be a patient's, when they complain.
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE
    for library in ("pydicom", "highdicom", "pynetdicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module=library)
    pynetdicom._config.LOG_HANDLER_LEVEL = "none"
    cv2.setNumThreads(0)  # views already run side by side
