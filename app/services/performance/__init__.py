"""How a live model is doing, from its log."""
