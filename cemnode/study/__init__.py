"""Image roles, views and pairing, from headers alone."""
