"""The zoo: a folder a family, and in it a public module a model."""
