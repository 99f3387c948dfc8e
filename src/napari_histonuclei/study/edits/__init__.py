"""What a person can do to a slide, each as a function that gives an Edit and changes nothing."""
