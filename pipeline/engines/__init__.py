"""OCR engines and object detectors. A new one is a file here and a line in `registry`, or a plug-in."""

import os

# These libraries report their use unless they are told otherwise before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["NNCF_CI"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
