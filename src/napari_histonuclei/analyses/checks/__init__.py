"""Checks that an image can be trusted: its pixel size and its focus."""
