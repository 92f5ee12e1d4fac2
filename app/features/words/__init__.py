"""Text as words: how it is split, and what a fit learns of it."""
