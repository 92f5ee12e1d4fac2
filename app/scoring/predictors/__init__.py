"""The stored forms of a model's arithmetic."""
