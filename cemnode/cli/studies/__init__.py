"""`cemnode studies`. It works on the database, whether or not a node runs."""

CLOCK = "%Y-%m-%d %H:%M:%S"
