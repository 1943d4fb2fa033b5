"""What every layer uses: notices and errors, priors and links, files, caches and workers."""
