"""Train, tune and evaluate recommenders. The service in `app` is built on this library."""

from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError, RecengineError, TrainingError
from recengine.evaluation.evaluator import evaluate
from recengine.model import Model
from recengine.training import train
from recengine.tuning import Study, tune

__all__ = [
    "Dataset",
    "InvalidInputError",
    "Model",
    "RecengineError",
    "Study",
    "TrainingError",
    "evaluate",
    "train",
    "tune",
]
