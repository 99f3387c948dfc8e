"""Count nuclei and measure maps by region, by region class and for the whole slide."""
