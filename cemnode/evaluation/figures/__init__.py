"""The figures of an evaluation, from its kept exams to tables and plots."""
