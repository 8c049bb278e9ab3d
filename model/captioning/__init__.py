"""Captions for new images: from a program, or for whole folders on Dask's workers."""
