"""Predict a subtype."""
