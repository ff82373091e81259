"""Strategies.

One suggestion for `als` after 30 trials and after 300, whose scores are made up. A strategy has
chosen those trials itself, but `auto` and `gp` get random ones.
"""

from functools import partial

import numpy as np
import optuna

from benchmarks.everything.results import LINEAR, QUADRATIC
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
        params = space.params(strategy.suggest(space, trials, 0))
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
    count, space = TRIALS * site.scale, Space.of(ALGORITHMS["als"], SPACE)
    beside = tpe(count)
    for name, kind in STRATEGIES.items():
        is_modelling = name in MODELLING
        chooser = STRATEGIES["random" if is_modelling else name](**OPTIONS.get(name, {}))
        trials = history(chooser, space, count)
        suggest = partial(kind(**OPTIONS.get(name, {})).suggest, space, trials, 0)
        site.python(f"`{name}`", suggest, QUADRATIC if is_modelling else LINEAR, beside)
