"""Plan tiles and run any function over them through Dask, with checkpoints."""
