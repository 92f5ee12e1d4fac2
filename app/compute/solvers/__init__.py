"""Each solver turns a Problem and its lambdas into a Path. `choice` picks one, and `solve` runs it."""
