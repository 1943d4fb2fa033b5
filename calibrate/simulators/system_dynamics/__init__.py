"""Vensim and Stella models, compiled to JAX."""
