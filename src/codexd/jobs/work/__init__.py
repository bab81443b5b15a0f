"""What a job writes: kept byte for byte, so that it can be applied, discarded or undone."""
