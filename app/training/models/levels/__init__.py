"""What linear and additive models share when they have `fixed()` or `random()` terms."""
