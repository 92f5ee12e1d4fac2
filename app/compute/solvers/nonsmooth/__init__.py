"""Losses with a kink."""
