"""Readers of caption files and image folders."""
