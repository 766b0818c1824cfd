"""Notice, without labels, that a scanner's exams have changed."""
