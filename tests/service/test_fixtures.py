"""What earlier releases stored opens whole. If this fails, change the code and not the fixtures."""

import json
import shutil

import pytest
from benches import open_service
from installations import Installed
from make_fixtures import FIXTURES, answers_of, content_of, view_of

from app.services import backups, import_records, jobs, models
from recengine import Dataset, Model
from recengine.scoring.registry import SCORERS

SETS = {path.parent: json.loads(path.read_text()) for path in FIXTURES.glob("*/expected.json")}


@pytest.fixture(params=sorted(SETS), ids=lambda folder: folder.name)
def folder(request):
    return request.param


def within(found, expected):
    """Later releases may tell more."""
    if isinstance(expected, dict):
        return {name: within(found[name], value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [within(*pair) for pair in zip(found, expected, strict=True)]
    return found


def test_every_family_of_scorer_has_a_fixture():
    stored = {model["family"] for each in SETS.values() for model in each["models"].values()}
    assert stored >= set(SCORERS), "Add a set with make_fixtures.py."


def test_each_model_gives_the_scores_that_it_gave(folder):
    for name, expected in SETS[folder]["models"].items():
        found = answers_of(Model.load(folder / "models" / name))
        assert found["items"] == expected["items"], name
        for kind, scores in expected["scores"].items():
            assert found["scores"][kind] == pytest.approx(scores, rel=1e-3, abs=1e-3), name


def test_a_snapshot_has_its_events_and_properties(folder):
    assert content_of(Dataset.load(folder / "snapshot")) == SETS[folder]["snapshot"]


def check_service(service, expected):
    shop = Installed(service, "shop")
    assert within(view_of(shop), expected) == expected
    waiting, *_ = shop.do(jobs.latest, 1, 0)
    assert shop.finish(waiting["id"])["stored"] == 1
    shop.undo(shop.do(import_records.latest, 100, 0)[-1])
    assert shop.do(models.roll_back) == expected["models"][0][0]
    service.memory.forget_idle(0)
    service.database.close()


def test_a_data_folder_is_migrated_and_goes_on_working(folder, tmp_path):
    shutil.unpack_archive(folder / "data-folder.zip", tmp_path)
    check_service(open_service(tmp_path, None), SETS[folder]["service"])


def test_a_backup_is_restored_and_goes_on_working(folder, postgres, tmp_path):
    service = open_service(tmp_path, postgres, migrated=False)
    backups.restore(service, folder / "backup.zip")
    check_service(service, SETS[folder]["service"])
