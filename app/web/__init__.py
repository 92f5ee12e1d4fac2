"""Plots, the report and the console's pages."""
