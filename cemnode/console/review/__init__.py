"""The pages on which readers review kept exams."""
