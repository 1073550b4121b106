"""The sphere, projections, tiles and visibility: NumPy, with no I/O."""
