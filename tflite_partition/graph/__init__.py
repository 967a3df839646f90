"""The model as frozen values, free of the wire format, and what follows from its dataflow."""
