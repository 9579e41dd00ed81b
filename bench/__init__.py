"""Benchmarks. `python -m bench --help` and docs/benchmarks.md describe them."""
