"""What changed between two exports of a model, and which change cost a delegate work."""
