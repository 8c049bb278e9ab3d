"""The stages, each declared once."""
