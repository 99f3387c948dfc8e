"""The network that outlines the nucleus at any point."""
