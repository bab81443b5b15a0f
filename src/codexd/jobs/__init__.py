"""Work that is asked for by name. `runner` gives it an id, a deadline and exactly one end."""
