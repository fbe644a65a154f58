"""Benchmarks of speed, as ratios within one run, and of recall quality. docs/benchmarks.md describes the method."""
