"""Outline and measure nuclei."""
