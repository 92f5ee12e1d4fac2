"""Predictions for rows, files and datasets."""
