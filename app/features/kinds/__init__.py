"""Kinds of term. Numbers and labels have named columns, and the others are compact."""
