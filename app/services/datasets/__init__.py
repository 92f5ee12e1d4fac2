"""Datasets, and the job that reads them."""
