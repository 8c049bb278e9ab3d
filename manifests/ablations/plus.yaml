# From the paper's method to plus, at one size and schedule.
presets: [plus-small, plus]
rows:
  - {name: paper-method, set: {plus: false, consensus: 0, vocabulary_threshold: 10, average: 0}}
  - {name: plus, set: {consensus: 0}}
  - {name: consensus}
