# plus-small in a larger network, for data sets of TextCaps's size.
extends: plus-small
hidden_size: 512
attention_size: 256
max_objects: 100
epochs: 16
learning_rate: 1.0e-3
decay_every: 3
average: 0.999
