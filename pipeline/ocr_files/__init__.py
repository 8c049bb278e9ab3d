"""Readers of OCR output that other programs wrote."""
