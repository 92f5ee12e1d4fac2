"""A model as one SELECT statement, preprocessing included."""
