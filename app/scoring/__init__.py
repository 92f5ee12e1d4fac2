"""The stored model format, and everything done with it: predict, explain, export."""
