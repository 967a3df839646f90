"""The CI gate: policies, their configuration, and comparison with a baseline."""
