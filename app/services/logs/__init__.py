"""Prediction logs: what a name's models predicted, and the outcomes that came later."""
