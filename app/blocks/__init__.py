"""Row blocks of a stored table: in memory, streamed from Parquet, or on Dask workers."""
