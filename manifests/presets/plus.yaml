# plus-small's additions in a larger network, for data sets of TextCaps's size.
extends: plus-small
hidden_size: 512
attention_size: 256
max_objects: 100
learning_rate: 1.0e-3
self_critical_rate: 1.0e-4
