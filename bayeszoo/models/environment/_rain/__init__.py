"""The input and results of `rain_retrieval`."""
