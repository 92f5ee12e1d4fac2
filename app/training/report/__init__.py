"""From the final fit to the stored model and its report."""
