"""The model file, and running it in tiles."""
