"""Three published ways to classify a whole image, behind one interface."""
