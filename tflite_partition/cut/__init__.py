"""New model files: outline, reorder, split, extract, and their verification."""
