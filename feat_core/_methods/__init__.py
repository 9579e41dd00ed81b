"""Learners that are built round the trees: they weigh, make or drop the rows that the trees learn."""
