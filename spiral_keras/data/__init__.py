"""Corpus readers, built-in datasets, tokenizers and data augmentation. No module knows a model."""
