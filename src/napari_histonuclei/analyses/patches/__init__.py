"""Classify patches."""
