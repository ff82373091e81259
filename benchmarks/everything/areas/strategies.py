"""Strategies.

One suggestion for `als` after 31 trials and after 301, whose scores are made up. A strategy has
chosen those trials itself, but `auto` and `gp` get random ones. `auto` consults its Gaussian
process for every other trial, and this is such a one.
"""

from functools import partial

import numpy as np
import optuna

from benchmarks.everything.results import LINEAR
from benchmarks.everything.site import baseline
from recengine.algorithms.registry import ALGORITHMS
from recengine.search.space import Space
from recengine.search.strategies.registry import STRATEGIES
from recengine.search.trials import Trial

TRIALS = 30
MODELLING = ("auto", "gp")
SPACE = {"biases": [False, True]}
OPTIONS = {"grid": {"levels": 7}}  # so that it has points left


def score(numbers):
    return -float(np.square(np.log(numbers) - 2).sum())


def history(strategy, space, count):
    trials = []
    for number in range(1, count + 1):
        params = space.params(strategy.suggest(space, trials, 0) if trials else space.start)
        own = score([params[name] for name in ("factors", "alpha", "regularization")])
        outcome = {"status": "succeeded", "score": own, "seconds": 1, "training_seconds": 1}
        trials.append(Trial(number=number, algorithm="als", params=params, **outcome))
    return trials


def tpe(count):
    def objective(trial):
        trial.suggest_categorical("biases", [False, True])
        return score([trial.suggest_float(name, 0.001, 1000, log=True) for name in "abc"])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=count, seed=0))
    study.optimize(objective, count)
    return baseline("Optuna's TPE", lambda: objective(study.ask()))


def measure(site):
    count, space = TRIALS * site.scale + 1, Space.of(ALGORITHMS["als"], SPACE)
    beside = tpe(count)
    for name, kind in STRATEGIES.items():
        chooser = STRATEGIES["random" if name in MODELLING else name](**OPTIONS.get(name, {}))
        trials = history(chooser, space, count)
        suggest = partial(kind(**OPTIONS.get(name, {})).suggest, space, trials, 0)
        site.python(f"`{name}`", suggest, LINEAR, beside)
