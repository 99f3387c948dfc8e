"""napari layers that show a slide's document."""
