"""Kronos (arXiv:2508.02739) in NumPy: a tokenizer turns each bar into two tokens, and a predictor continues them."""

from core.models.kronos.forecaster import Kronos, load_kronos

__all__ = ["Kronos", "load_kronos"]
