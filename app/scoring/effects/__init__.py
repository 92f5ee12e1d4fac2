"""A linear or an additive model as a table for each curve, label and pair, in the inputs' own units."""
