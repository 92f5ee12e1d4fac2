"""From a file to typed Parquet and a profile (`ingest`), or to a model's inputs (`conform`)."""
