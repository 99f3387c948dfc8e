"""Optical density, Macenko estimation, deconvolution and normalisation, on arrays."""
