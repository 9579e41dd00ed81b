"""A model's state as a sequence of numbers, and back."""
