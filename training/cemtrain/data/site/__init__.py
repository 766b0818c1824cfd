"""A site's own DICOM archive and labels, turned into a data set."""
