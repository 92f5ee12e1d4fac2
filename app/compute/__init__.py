"""The numerical core. `solvers` turn a `problem` (a `design`, its folds and a loss) into a `solution`."""
