"""Linear and additive models that have `fixed()` or `random()` terms."""
