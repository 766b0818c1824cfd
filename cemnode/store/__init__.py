"""The database and the files that it indexes."""
