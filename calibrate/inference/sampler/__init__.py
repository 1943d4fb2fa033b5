"""NUTS and gradient-free Metropolis, for any energy function. They need no PyMC."""
