"""Use cases and job handlers; the one owner of transactions."""
