"""Parity's books as Python sees them: their rule, their figures, and sharing them between workers."""
