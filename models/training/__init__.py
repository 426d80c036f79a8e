"""Trains a recipe on a site's rows, under the disclosure rules. The learners' libraries are imported on first use."""

from models.training.digits import disclosure_faults
from models.training.splits import too_few
from models.training.trainer import OverRepeats, Trained, TrainingError, train

__all__ = ["OverRepeats", "Trained", "TrainingError", "disclosure_faults", "too_few", "train"]
