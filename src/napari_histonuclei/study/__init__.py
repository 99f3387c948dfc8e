"""A slide's document, its store, and the folder that holds a study."""
