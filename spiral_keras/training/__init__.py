"""Training: from a corpus to a model directory. `train.py` is the entry point."""
