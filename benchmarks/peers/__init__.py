"""The toolkits with which speed.py compares ours, each in a virtual environment of its own.

A worker runs inside such an environment, so this package imports nothing from `spiral_keras`.
"""
