"""From a file's bytes to named columns of untyped cells."""
