"""A DICOM node for contrast-enhanced mammography. Research use only, not for diagnosis."""

__version__ = "0.3.1"
