"""What each column of a sheet holds, and which of them make the model's."""
