"""The plots of `benchmarks.thesis`, from one set of results for each seed."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Text stays text and ids are fixed, so the files are small and change only with the results.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recengine",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
BEST = "Best validation recall@10 so far"


def best_so_far(runs, algorithm, name):
    """Seeds x trials. A failed trial counts as zero, and a search that ended early keeps its best."""
    scores = [[score or 0 for score in run[algorithm][name]["scores"]] for run in runs]
    longest = max(map(len, scores))
    return np.maximum.accumulate([row + [0] * (longest - len(row)) for row in scores], axis=1)


def convergence(axes, runs, algorithm, name, **style):
    best = best_so_far(runs, algorithm, name)
    trials, mean = np.arange(1, best.shape[1] + 1), best.mean(axis=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 5, 10]))
    axes.plot(trials, mean, label=name, **style)


def defaults(axes, runs, algorithm, label):
    level = best_so_far(runs, algorithm, "defaults").mean()
    axes.axhline(level, color="black", linestyle=":", linewidth=1, label=label)


def random_against_gp(runs):
    figure = Figure((8, 3.2))
    for axes, algorithm in zip(figure.subplots(1, 2), ("als", "cdl"), strict=True):
        for name, color in (("random", "grey"), ("gp", "C0"), ("gp, EIps", "C1")):
            convergence(axes, runs, algorithm, name, color=color)
        defaults(axes, runs, algorithm, "defaults")
        axes.set(title=algorithm, xlabel="Trials", ylabel=BEST)
        axes.legend(loc="lower right")
    figure.axes[0].set_ylim(bottom=0.2)
    return figure


def strategies(runs):
    figure = Figure((8, 5.6))
    names = [name for name in runs[0]["als"] if name not in ("defaults", "random")]
    grid = figure.subplots(-(-len(names) // 4), 4, sharex=True, sharey=True).ravel()
    for axes, name in zip(grid, names, strict=False):
        convergence(axes, runs, "als", "random", color="grey")
        convergence(axes, runs, "als", name, color="C0")
        defaults(axes, runs, "als", "defaults")
        axes.set(title=name)
    grid[0].set_ylim(bottom=0.2)
    for spare in grid[len(names) :]:
        spare.axis("off")
    figure.legend(grid[0].lines, ["random", "the strategy", "defaults"], loc=(0.8, 0.15))
    figure.supxlabel("Trials", size="medium")
    figure.supylabel(BEST, size="medium")
    return figure


def recall_against_coverage(runs):
    figure = Figure((6, 3.6))
    axes = figure.subplots()
    sizes = runs[0]["factors"]
    colors = mpl.colormaps["viridis"](np.linspace(0.9, 0, len(sizes)))
    for factors, color in zip(sizes, colors, strict=True):
        recall, coverage = np.mean([run["factors"][factors] for run in runs], axis=0).T
        axes.plot(coverage, recall, marker=".", color=color, label=factors)
    axes.set(xlabel="Coverage@10 (regularization falls to the right)", ylabel="Recall@10")
    axes.legend(title="Factors", loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def draw(runs, folder):
    with mpl.rc_context(STYLE):
        for plot in (random_against_gp, strategies, recall_against_coverage):
            path = folder / f"{plot.__name__.replace('_', '-')}.svg"
            plot(runs).savefig(path, metadata={"Date": None, "Creator": None})
