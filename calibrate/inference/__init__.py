"""The PyMC model, the sampler, emulators and diagnostics."""
