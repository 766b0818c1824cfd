"""Predictions on held-out patients, their figures, comparisons and the report."""
