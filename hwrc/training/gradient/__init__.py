"""Training of classifiers by gradient descent, in float and then quantization-aware."""
