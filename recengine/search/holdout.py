"""The folds of a search. They follow from the data and the plan, so every worker gets the same."""

from recengine.data.dataset import Dataset
from recengine.evaluation.splits import Folds, make_folds
from recengine.search.plan import Plan


def folds_of(data: Dataset, plan: Plan) -> Folds:
    return make_folds(data, plan.split, plan.seed or 0)
