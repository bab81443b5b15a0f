"""A team wiki."""
