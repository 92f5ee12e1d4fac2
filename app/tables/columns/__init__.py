"""What cells mean. `words`, `numerals` and `dates` hold the rules for one cell, and need neither NumPy nor Arrow.

For a column, `survey` counts what its cells could be, `decide` settles its type and spelling, and `convert` applies
them. `values` applies them to one JSON value. `doubts` words what is left unclear, and `zones` moves times.
"""
