"""Train, retrain and measure nucleus detectors."""
