"""Data augmentation (ours, not the papers'): synthetic pairs for input that clean corpora lack.

`lexicon` aligns words, `numerals` finds positions for ordinals and quantities, `random_strings`
generates names and protected spans, and `pair_augmenter` combines them into new pairs.
`training.epoch_augmenter` mixes those pairs into each epoch.
"""
