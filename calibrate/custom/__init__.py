"""A user's own function, or a Vensim or Stella file, as a model."""
