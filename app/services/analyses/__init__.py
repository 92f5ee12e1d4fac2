"""Analyses, and the job that runs them."""
