"""Run one analysis over many slides, into a folder of results that explains itself."""
