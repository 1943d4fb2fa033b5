"""From a file to cells, and from cells to headers, numbers, dates and rates."""
