"""The DICOM objects that carry a result, one module per kind."""
