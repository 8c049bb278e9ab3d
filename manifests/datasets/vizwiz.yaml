# VizWiz-Captions, as its archives unpack. $ROOT is the folder given with --root.
captions:
  files:
    train: $ROOT/annotations/train.json
    val: $ROOT/annotations/val.json
    test: $ROOT/annotations/test.json
images:
  folders:
    train: $ROOT/train
    val: $ROOT/val
    test: $ROOT/test
