"""Curves and comparisons from stored scores."""
