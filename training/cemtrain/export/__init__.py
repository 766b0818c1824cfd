"""From finished runs to a bundle: ONNX, calibration, manifest and model card."""
