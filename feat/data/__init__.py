"""Streams, readers, data sets and generators."""
