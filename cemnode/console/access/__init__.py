"""Who is at the console: passwords, sessions, and the record of what they saw."""
