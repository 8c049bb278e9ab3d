# TextCaps 0.1 with the paper's recipe. The paper's second OCR source, Google's, is private: PaddleOCR
# stands in for it. $ROOT is the folder given with --root.
captions:
  files:
    train: $ROOT/TextCaps_0.1_train.json
    val: $ROOT/TextCaps_0.1_val.json
    test: $ROOT/TextCaps_0.1_test.json
images:
  folders:
    train: $ROOT/train_images
    val: $ROOT/train_images
    test: $ROOT/test_images
ocr:
  rosetta-train: file:$ROOT/TextVQA_Rosetta_OCR_v0.2_train.json
  rosetta-val: file:$ROOT/TextVQA_Rosetta_OCR_v0.2_val.json
  rosetta-test: file:$ROOT/TextVQA_Rosetta_OCR_v0.2_test.json
  paddleocr: paddleocr
objects: detectron2:COCO-Detection/faster_rcnn_R_101_C4_3x.yaml
fasttext: facebook/fasttext-en-vectors
