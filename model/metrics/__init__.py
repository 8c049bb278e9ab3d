"""CIDEr-D, the tokenisers and the official scorers."""
