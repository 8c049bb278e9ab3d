"""OCR results that other programs wrote, for the `file:` engine."""
