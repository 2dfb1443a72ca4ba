"""The distributions of a plant's graph. They need kernels, which `distributions` may not use."""
