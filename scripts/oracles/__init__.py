"""The real runtimes, asked what they do with a model."""
