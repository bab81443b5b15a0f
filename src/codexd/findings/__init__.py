"""Findings: where each one is in the code, whether it is a known one, and the ledger."""
