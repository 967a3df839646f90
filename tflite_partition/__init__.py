"""See how TensorFlow Lite (LiteRT) delegates will partition a model."""
