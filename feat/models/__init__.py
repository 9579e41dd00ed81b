"""The stream models."""
