"""Scripts that measure speed and quality. Their results are in docs/."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
