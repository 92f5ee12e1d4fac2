"""The squared loss, solved from the columns' moments."""
