"""Newton and quasi-Newton methods for losses with a derivative."""
