"""Which reading of Liang, Lin and Zhang (2018) gives its Table 6? See docs/contagion.md."""
