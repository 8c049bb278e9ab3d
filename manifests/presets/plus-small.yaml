# paper-small with every addition that measured better: see docs/results.md.
extends: paper-small
dropout: 0.3
max_objects: 20
vocabulary_threshold: 3
keep: last
loss: softmax
copy_once: true
vocabulary_fallback: true
rich_geometry: true
token_order: true
lexicon: true
readout: true
average: 0.99
self_critical: 0.5
self_critical_rate: 5.0e-4
beam: 3
tidy: true
