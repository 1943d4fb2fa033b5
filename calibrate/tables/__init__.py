"""People's files in, one tidy table out."""
