"""Samples, recipes, the progressive loop and export."""
