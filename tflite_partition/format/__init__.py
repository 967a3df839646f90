"""Everything about bytes: loading a model, and saving a draft."""
