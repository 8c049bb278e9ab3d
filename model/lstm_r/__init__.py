"""LSTM-R: the paper's network, and beside it the additions of `plus`."""
