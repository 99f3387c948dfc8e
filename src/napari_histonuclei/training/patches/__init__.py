"""Train and measure patch classifiers."""
