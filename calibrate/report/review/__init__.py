"""The review as one page for a director, and as a workbook."""
