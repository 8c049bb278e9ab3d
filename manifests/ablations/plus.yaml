# From the paper's method to plus, an addition at a time, at one size and schedule.
presets: [plus-small, plus]
cumulative: true  # Each row keeps the settings of those above it.
rows:
  - name: paper-method
    set:
      {loss: sigmoid, vocabulary_threshold: 10, copy_once: false, vocabulary_fallback: false, token_order: false,
       lexicon: false, rich_geometry: false, readout: false, average: 0, near_misses: false, swap: 0,
       written_form: false, tidy: false, consensus: 0, fluent: false}
  - {name: softmax, set: {loss: softmax, copy_once: true, vocabulary_fallback: true}}
  - {name: token-order, set: {token_order: true}}
  - {name: lexicon, set: {lexicon: true, vocabulary_threshold: 3}}
  - {name: rich-geometry, set: {rich_geometry: true}}
  - {name: readout, set: {readout: true}}
  - {name: average, set: {average: 0.99}}
  - {name: new-names, set: {near_misses: true, swap: 0.5}}
  - {name: written-form, set: {written_form: true}}
  - {name: tidy, set: {tidy: true}}
  - {name: consensus, set: {consensus: 128}}
  - {name: fluent, set: {fluent: true}}
