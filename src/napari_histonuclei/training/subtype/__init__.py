"""Train subtype models, and measure them on patients that they have not seen."""
