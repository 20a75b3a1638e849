"""The physics of magnitude images. Functions that take `xp` run on NumPy and on torch."""
