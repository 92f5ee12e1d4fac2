"""From a file as people save it to typed Parquet and its profile."""
