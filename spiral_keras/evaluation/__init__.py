"""Translation metrics, significance tests and model comparison."""
