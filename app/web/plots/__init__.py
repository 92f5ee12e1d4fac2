"""Pictures of what the API returns. Matplotlib is imported when the first one is drawn."""
