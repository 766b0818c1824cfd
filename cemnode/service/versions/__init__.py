"""Which versions a study gets, and their objects. docs/corrections.md has the rules."""
