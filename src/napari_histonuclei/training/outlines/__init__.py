"""Train and score the network that outlines nuclei."""
