"""The numerical core: arrays in, dataclasses out."""
