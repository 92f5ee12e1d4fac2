"""Stored models: refs, aliases, exports and the cache that serves them."""
