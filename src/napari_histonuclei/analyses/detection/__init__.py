"""Detect nuclei."""
