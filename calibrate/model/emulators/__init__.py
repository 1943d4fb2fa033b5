"""Fast, differentiable approximations of a slow model, with a measure of their error."""
