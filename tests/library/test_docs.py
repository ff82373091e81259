import re
from pathlib import Path

from recengine import train
from recengine.algorithms.registry import ALGORITHMS
from tests.library.examples import group_of, grouped_data

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(example, names)
    return names


def test_the_python_examples_run_as_written():
    assert len(run_examples("python.md")["study"].trials) == 5


def test_the_example_of_a_new_model_learns(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "pure-svd", run_examples("models.md")["PURE_SVD"])
    items = train(grouped_data(set()), "pure-svd").recommend_from(["45", "46"], count=5)
    assert {group_of(item) for item in items} == {group_of("45")}
