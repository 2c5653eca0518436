"""Measures the real `generalist run` against its budgets. See docs/benchmarks.md."""
