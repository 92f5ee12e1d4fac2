"""From a request's rows to its reply."""
