"""A model as one HTML page that can be mailed or printed."""
