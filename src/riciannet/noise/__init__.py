"""The level, correlation and floor of a series."""
