"""Warnings about rows that a model can take, but that are probably not what its user meant."""
