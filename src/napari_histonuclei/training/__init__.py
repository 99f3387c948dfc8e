"""Labelled data, splits by patient, metrics and training."""
