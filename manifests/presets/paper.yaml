# The paper's numbers. Whatever a preset leaves out has the default of manifests/settings.py.
hidden_size: 1000
batch_size: 50
learning_rate: 2.0e-4
decay: 0.8
decay_every: 3
epochs: 30
max_words: 20
