"""The offline HTML report and the pictures in it."""
