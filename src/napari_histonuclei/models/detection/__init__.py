"""The nucleus detectors."""
