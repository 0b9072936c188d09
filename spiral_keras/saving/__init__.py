"""The model directory: its config, weights, tokenizers and format migrations."""
