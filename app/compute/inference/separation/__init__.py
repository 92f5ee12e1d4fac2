"""Whether a fit has no finite optimum."""
