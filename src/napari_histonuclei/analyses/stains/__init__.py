"""Separate stains."""
