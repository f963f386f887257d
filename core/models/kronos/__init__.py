"""Kronos (arXiv:2508.02739) in NumPy: a tokenizer turns each bar into two tokens, and a predictor continues them.

The paper is in `attention`, `layers`, `tokenizer`, `predictor`, `sampling` and `generation`. `blas`, `parallel` and
`folding` only make it fast.
"""

from core.models.kronos.forecaster import Kronos, load_kronos

__all__ = ["Kronos", "load_kronos"]
