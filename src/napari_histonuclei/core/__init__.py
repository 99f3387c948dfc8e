"""What every other package shares: errors, safe files, geometry and the kinds of result."""
