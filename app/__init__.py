"""Betahat: upload a table, get a cross-validated model, call /predict."""
