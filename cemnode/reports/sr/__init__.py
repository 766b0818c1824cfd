"""The Structured Reports, and what they share."""
