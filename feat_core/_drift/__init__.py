"""ADWIN, the detector of drift."""
