"""Files in, result and outputs out. It uses worker processes, and no database."""
