"""Training requests, and the job that fits them."""
