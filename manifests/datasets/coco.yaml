# COCO 2017, as its archives unpack. $ROOT is the folder given with --root.
captions:
  files:
    train: $ROOT/annotations/captions_train2017.json
    val: $ROOT/annotations/captions_val2017.json
images:
  folders:
    train: $ROOT/train2017
    val: $ROOT/val2017
