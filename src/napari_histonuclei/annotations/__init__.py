"""The table of nuclei, and the files that hold it."""
