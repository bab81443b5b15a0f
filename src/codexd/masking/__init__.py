"""Finding passwords and keys in text, by their form, their names and their known values."""
