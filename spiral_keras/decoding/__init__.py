"""From text to translated text.

    preprocess → generate candidates → rescore them → rank them → postprocess

`translator.py` is the entry point, and `decoder.py` runs the three middle steps. Only the plain
beam searches are the papers'; the rest of this package is ours.
"""
