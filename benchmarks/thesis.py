"""The experiments of Drdak 2018, chapter 4, on MovieLens 100K, and every strategy side by side.

Each search starts at a random point of a wide space, the same for all strategies, so that none gains
from knowing the defaults. A seed sets that point, the split and the training. Finished searches are
kept in the results folder, and the command continues from them.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import recengine
from benchmarks import thesis_plots
from benchmarks.rating_protocol import read_movielens
from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.evaluator import score_fold
from recengine.evaluation.metrics import Metric
from recengine.evaluation.splits import Split, make_folds
from recengine.parallel.pool import Pool, single_threaded_blas
from recengine.search.narrowing import Narrowing
from recengine.search.space import Space
from recengine.search.strategies.base import ranked
from recengine.search.strategies.registry import STRATEGIES, create_strategy
from recengine.search.trials import Trial

# The thesis holds out a tenth of the users, which here would be only 85.
SPLIT = Split(method="users", share=0.2, repeats=10)
METRICS = [Metric("capped-recall", 10), Metric("coverage", 10)]
FACTORS = 80
TRIALS = {"als": 40, "cdl": 20}
# The parameters that the thesis tunes (its section 4.3).
SPACES = {
    "als": {
        "alpha": {"low": 0.2, "high": 1000, "log": True},
        "regularization": {"low": 0.001, "high": 1000, "log": True},
        "biases": [False, True],
        "score": ["dot", "cosine"],
    },
    "cdl": {
        "content_pull": {"low": 0.1, "high": 100, "log": True},
        "reconstruction_weight": {"low": 0.001, "high": 10, "log": True},
        "dropout": {"low": 0, "high": 0.5},
        "learning_rate": {"low": 0.0001, "high": 0.1, "log": True},
    },
}
# `auto` is left out: its work is to choose among algorithms, and to start from good values.
SEARCHES = {name: create_strategy(name, {}).suggest for name in STRATEGIES if name != "auto"}
SEARCHES["gp, EIps"] = create_strategy("gp", {"acquisition": "EIps"}).suggest
SEARCHES |= {
    f"narrowing, {name}": partial(Narrowing().suggest, create_strategy(name, {}))
    for name in ("random", "gp")
}
COMPARED = {"als": list(SEARCHES), "cdl": ["random", "gp", "gp, EIps"]}
SIZES = (8, 16, 32, 64, 128, 256)
REGULARIZATIONS = (0.1, 0.25, 0.5, 0.7, 1, 1.4, 2, 3)  # times the default


def measure(fold, algorithm, params, seed):
    """Recall and coverage."""
    model = recengine.train(fold.train, algorithm, threads=1, seed=seed, **params)
    return list(score_fold(model, fold, METRICS, Pool(lambda: 1)).values())


def search(folds, algorithm, fixed, suggest, seed):
    """Every trial's validation recall, and the test recall of the best one alone."""
    overrides = fixed | SPACES[algorithm]
    space = Space.of(ALGORITHMS[algorithm], overrides).keeping(list(SPACES[algorithm]))
    space = replace(space, start=create_strategy("random", {}).suggest(space, [], seed))
    trials = []
    while len(trials) < TRIALS[algorithm] and (point := suggest(space, trials, seed)):
        params, started = space.params(point), time.process_time()
        try:
            recall, _ = measure(folds.validation, algorithm, params, seed)
            result = {"status": "succeeded", "score": recall}
        except recengine.TrainingError:
            result = {"status": "failed"}
        result["seconds"] = time.process_time() - started
        trials.append(Trial(number=len(trials) + 1, algorithm=algorithm, params=params, **result))
    best = ranked(trials)[0].params
    test, _ = measure(folds.test, algorithm, best, seed)
    return {"scores": [trial.score for trial in trials], "best": best, "test": test}


def untuned(folds, algorithm, params, seed):
    validation, test = (
        measure(f, algorithm, params, seed)[0] for f in (folds.validation, folds.test)
    )
    return {"scores": [validation], "test": test}


def recall_and_coverage(fold, factors, seed):
    default = ALGORITHMS["als"].params().for_data(fold.train).regularization
    return [
        measure(fold, "als", {"factors": factors, "regularization": default * times}, seed)
        for times in REGULARIZATIONS
    ]


def run_seed(data, seed, path):
    folds = make_folds(data, SPLIT, seed)
    results = json.loads(path.read_text()) if path.exists() else {}

    def keep(group, name, experiment, *arguments):
        if name not in results.setdefault(group, {}):
            results[group][name] = experiment(*arguments, seed)
            path.write_text(json.dumps(results))

    fixed = {"factors": FACTORS}
    for algorithm, names in COMPARED.items():
        keep(algorithm, "defaults", untuned, folds, algorithm, fixed)
        for name in names:
            keep(algorithm, name, search, folds, algorithm, fixed, SEARCHES[name])
        fixed = results["als"]["gp"]["best"]  # Algorithm 5: `cdl` keeps what suited `als`
    for factors in SIZES:
        keep("factors", str(factors), recall_and_coverage, folds.validation, factors)
    return results


def print_table(algorithm, runs):
    """Means over the seeds. The error is the standard one, of the difference from random search."""
    halfway = TRIALS[algorithm] // 2
    print(f"\n| `{algorithm}` | {halfway} trials | All | Worst seed | Test | Test over `random` |")
    random = np.array([run[algorithm]["random"]["test"] for run in runs])
    for name in runs[0][algorithm]:
        best = thesis_plots.best_so_far(runs, algorithm, name)
        test = np.array([run[algorithm][name]["test"] for run in runs])
        early, last, gains = best[:, :halfway].max(axis=1), best[:, -1], test - random
        cells = [f"{value:.3f}" for value in (early.mean(), last.mean(), last.min(), test.mean())]
        cells.append(f"{gains.mean():+.3f} ± {gains.std(ddof=1) / np.sqrt(len(runs)):.3f}")
        print(f"| {name} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path, help="a folder for the finished searches")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plots", type=Path, default=Path("docs/plots"))
    arguments = parser.parse_args()
    data = read_movielens(arguments.folder, "ml-100k")
    for folder in (arguments.results, arguments.plots):
        folder.mkdir(parents=True, exist_ok=True)
    with single_threaded_blas():
        runs = [
            run_seed(data, seed, arguments.results / f"seed-{seed}.json")
            for seed in range(arguments.seeds)
        ]
    thesis_plots.draw(runs, arguments.plots)
    if len(runs) > 1:
        for algorithm in COMPARED:
            print_table(algorithm, runs)


if __name__ == "__main__":
    main()
