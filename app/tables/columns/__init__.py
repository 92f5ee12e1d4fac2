"""What cells mean: from untyped cells to a typed column."""
