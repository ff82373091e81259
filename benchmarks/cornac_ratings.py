"""One of Cornac's rating models. `ratings_speed` runs this in an environment of its own.

It prints a JSON line for each setting: the seconds of the fit, and the RMSE.
"""

import json
import sys
import time

import cornac
import numpy as np


def main(path: str, settings: list[tuple[str, dict]]) -> None:
    arrays = np.load(path)
    known, (users, items, ratings) = arrays["train"], arrays["test"]
    cells = *known[:2].astype(np.int64), known[2]
    sizes = [int(size) for size in arrays["sizes"]]
    ids = [{n: n for n in range(size)} for size in sizes]
    # Cornac's FM crashes without a validation set.
    one_rating = cornac.data.Dataset(*sizes, *ids, tuple(part[:1] for part in cells))
    for name, params in settings:
        data = cornac.data.Dataset(*sizes, *ids, cells, seed=0)
        model = getattr(cornac.models, name)(seed=0, verbose=False, **params)
        started = time.perf_counter()
        model.fit(data, one_rating)
        seconds = time.perf_counter() - started
        predicted = [model.score(int(u), int(i)) for u, i in zip(users, items, strict=True)]
        rmse = np.sqrt(np.mean((np.clip(predicted, 1, 5) - ratings) ** 2))
        print(json.dumps([name, params, seconds, float(rmse)]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
