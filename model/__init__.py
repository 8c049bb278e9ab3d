"""The network, its training, decoding and scoring."""
