# Table 3 of the paper. `paper` is its CIDEr-D on TextCaps's validation set.
# A row names a `variant`, or says with `ocr` which kind of prepared variant it reads:
#   first:  the variant with one OCR engine that comes first (the paper's Rosetta)
#   second: the next one with another engine (Google OCR)
#   fused:  the first variant with several engines. Without one, `first` stands in.
presets: [paper-small, paper]
rows:
  - {name: base, ocr: first, paper: 91.2, set: {clean_captions: false, word_encoding: false, multi_label: false, geometry: false}}
  - {name: clean, ocr: first, paper: 94.4, set: {word_encoding: false, multi_label: false, geometry: false}}
  - {name: encoding, ocr: first, paper: 99.0, set: {multi_label: false, geometry: false}}
  - {name: second-ocr, ocr: second, paper: 99.7, set: {multi_label: false, geometry: false}}
  - {name: both-ocr, ocr: fused, paper: 105.8, set: {multi_label: false, geometry: false}}
  - {name: geometry, ocr: fused, paper: 106.8, set: {multi_label: false}}
  - {name: multi-label, ocr: fused, paper: 107.4, set: {geometry: false}}
  - {name: full, ocr: fused, paper: 109.3}
