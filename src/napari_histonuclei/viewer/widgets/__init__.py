"""The dock widgets, which are built from panels."""
