"""OCR engines and object detectors."""
