"""Lesions that were drawn in other tools: DICOM SR and SEG, COCO and masks."""
