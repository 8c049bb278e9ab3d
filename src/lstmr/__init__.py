"""Caption images that contain text."""

__version__ = "0.1.0"
