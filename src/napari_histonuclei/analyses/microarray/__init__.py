"""Tissue microarrays: find the cores, and name them by row and column."""
