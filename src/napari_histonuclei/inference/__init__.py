"""Plan tiles, run them through Dask, and collect the results."""
