"""A series' way through: check, prepare, find the noise, run a method, restore."""
