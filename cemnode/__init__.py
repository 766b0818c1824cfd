"""A DICOM node for contrast-enhanced mammography. Research use only, not for diagnosis."""

__version__ = "0.4.0.dev0"
