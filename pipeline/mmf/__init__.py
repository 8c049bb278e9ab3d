"""MMF's imdb and feature files, read and written."""
