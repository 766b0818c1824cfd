"""Failures with a message that a user can act on."""


class CemnodeError(Exception):
    """The root of every error that this project raises on purpose."""


class ConfigError(CemnodeError):
    """A configuration or recipe cannot be used."""


class BundleError(CemnodeError):
    """A model bundle is missing, damaged or of an unknown format."""


class UnusableImage(CemnodeError):
    """An image cannot be assessed. The message is the reason shown in reports."""


class UnreadableObject(CemnodeError):
    """A file or data set is not DICOM, or does not say which study it belongs to."""


class DeliveryError(CemnodeError):
    """A destination did not take an object."""
