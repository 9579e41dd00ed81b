"""Test-then-train evaluation, comparisons, statistical tests and reports."""
