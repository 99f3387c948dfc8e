"""Figures for papers: a part of a slide with its results, a legend and a scale bar."""
