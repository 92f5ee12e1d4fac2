"""Fitting the folds, and choosing among candidates by their held-out scores."""
