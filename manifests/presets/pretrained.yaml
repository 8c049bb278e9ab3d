# SmolVLM held to the OCR, tuned with LoRA. docs/pretrained.md explains the family's own settings.
family: pretrained
epochs: 3
batch_size: 5
min_epoch_steps: 80
learning_rate: 8.0e-4
decay: 0.4
decay_every: 1
clip_norm: 1.0
