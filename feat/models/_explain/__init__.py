"""What a model has learned, for people to read."""
