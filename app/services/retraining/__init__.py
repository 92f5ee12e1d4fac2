"""The next version of a model, and whether it takes the place of the one that is served."""
