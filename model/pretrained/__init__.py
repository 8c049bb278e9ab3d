"""A pretrained vision-language model, held to the OCR."""
