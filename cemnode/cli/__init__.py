"""The `cemnode` command."""
