"""The additive model: a penalised linear fit whose coefficients are the values of curves and grids at their knots."""
