"""Pure functions: fusion, PHOC, relations, word vectors and caption words."""
