"""Model bundles, inference and the results built from it."""
