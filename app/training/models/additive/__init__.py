"""The additive kind of model."""
