"""Failures of the training tools."""

from cemnode.errors import CemnodeError


class DataError(CemnodeError):
    """Images, labels or a run folder cannot be used as they are."""
