"""`words()` as a term of a linear or an additive model."""
