"""Betahat, timed through HTTP, against its fastest peers. Run `python -m benchmarks --help`."""
