"""Viewport prediction with calibrated uncertainty for tiled 360° video."""
