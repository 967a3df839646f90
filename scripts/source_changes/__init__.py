"""Models that have a blocker, each beside the same model after the change that the report advises."""
