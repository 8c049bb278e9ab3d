"""SmolVLM's files, and its vision encoder."""
