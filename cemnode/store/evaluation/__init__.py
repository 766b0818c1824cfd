"""What `[evaluation]` keeps: exams, their crops, reviews, outcomes and shadow results."""
