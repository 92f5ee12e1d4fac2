"""The target, the split, the folds and their designs."""
