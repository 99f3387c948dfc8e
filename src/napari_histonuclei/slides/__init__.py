"""Files and arrays become a Slide: levels, pixel size, regions at any resolution, tissue."""
