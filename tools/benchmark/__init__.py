"""Speed and memory. Run `python -m tools.benchmark`; docs/benchmarks.md has the method."""
