"""Train and fine-tune models. Importing this package does not import torch; calling `train` does."""

from core.training.blending import soft_update
from core.training.job import TrainingResult
from core.training.run import train

__all__ = ["TrainingResult", "soft_update", "train"]
