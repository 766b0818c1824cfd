"""Simulated CEM studies for the demo, tests and benchmarks."""
