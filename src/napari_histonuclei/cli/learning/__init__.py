"""The train and evaluate commands, with a file for each task."""
