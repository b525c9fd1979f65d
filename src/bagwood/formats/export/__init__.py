"""Models in other programs' formats: ONNX and Treelite."""
