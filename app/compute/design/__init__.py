"""The rows that solvers see, and the sums that are taken over them."""
