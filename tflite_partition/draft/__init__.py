"""A model that can be edited, and the builder that adds ops to it. A report never imports this."""
