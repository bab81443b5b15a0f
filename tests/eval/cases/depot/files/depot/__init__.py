"""Warehouse stock and pick jobs."""
