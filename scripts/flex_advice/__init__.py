"""What the advice on Flex ops rests on. Everything here needs TensorFlow."""
