"""A vision-language model's files, and its vision encoder."""
