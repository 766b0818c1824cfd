"""The running node's part in an evaluation: what it keeps, and what it does afterwards."""
