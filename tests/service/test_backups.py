"""Backing up, restoring and moving, between both kinds of database."""

import json
import os
import stat
import zipfile

import pytest
from benches import Bench, open_service
from click.testing import CliRunner
from installations import Installed, everything_in, stocked
from sqlalchemy import JSON, Boolean, Float, Integer, LargeBinary, insert

from app.cli.main import main
from app.errors import ConflictError
from app.infra import dumps, schema, tables
from app.services import backups, models, policies
from recengine import InvalidInputError

AWKWARD = {
    JSON: [{"a": [1.5, None, "é\n\\"]}, 3],
    Boolean: [True, False],
    Float: [0.1 + 0.2, 1e-300],
    Integer: [30_000, 30_001],
    LargeBinary: [b'\0\xff,"\n', b""],
    object: ['a,"b"\n\\.\n🍵\\N', ""],
}


def fill_every_table(service):
    """Two rows in each, of a dataset that no test uses. The second is null wherever it may be."""
    with service.database.writing() as connection:
        for table in tables.metadata.tables.values():
            for row in (0, 1):
                values = {
                    column.name: next(v for k, v in AWKWARD.items() if isinstance(column.type, k))[
                        row
                    ]
                    for column in table.columns
                    if column.computed is None and not (row and column.nullable)
                }
                connection.execute(insert(table).values(values))


@pytest.fixture
def opened(tmp_path):
    services = []

    def open_(postgres=None, migrated=False):
        services.append(open_service(tmp_path / f"data{len(services)}", postgres, migrated))
        return services[-1]

    yield open_
    for service in services:
        service.memory.forget_idle(0)
        service.database.close()


@pytest.fixture
def small(opened, tmp_path):
    """A trained shop on SQLite, and where its backup goes."""
    shop = stocked(opened(migrated=True))
    shop.train()
    return shop, tmp_path / "backup.zip"


def test_everything_comes_back_in_either_database_and_keys_go_on(
    opened, postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr(dumps, "_ROWS_A_BATCH", 60)
    source = opened(migrated=True)
    shop = stocked(source)
    shop.train()
    answer, waiting = shop.ask(), shop.submit("user,item\nlate,A0\n")
    fill_every_table(source)
    with source.database.writing() as connection:  # as if the janitor had purged the newest
        connection.execute(tables.datasets.delete().filter_by(key=30_001))
        connection.execute(tables.models.delete().where(tables.models.c.dataset >= 30_000))
    before = everything_in(source)

    moved = opened(postgres)
    moved.settings = moved.settings.model_copy(update={"artifact_url": "another"})
    assert not backups.move(source, moved).is_behind
    assert everything_in(moved) == before
    report = backups.back_up(moved, path := tmp_path / "backup.zip")
    assert (report.artifacts, report.missing, stat.S_IMODE(path.stat().st_mode)) == (2, [], 0o600)
    restored = opened(migrated=True)
    assert backups.restore(restored, path).rows == report.rows
    assert everything_in(restored) == before

    for service in (moved, restored):
        again = Installed(service, shop.id)
        assert again.ask() == answer
        assert again.finish(waiting)["stored"] == 1
        assert again.train()
        assert Bench(service).do(lambda session: session.key) == 30_002


def test_a_backup_is_of_one_moment_while_writes_and_deletions_go_on(
    opened, postgres, tmp_path, monkeypatch
):
    shop = stocked(source := opened(postgres, migrated=True))
    old, _ = shop.train(), shop.train()
    find, batches, moments = source.artifacts.find, dumps._batches, []

    def delete_first(name):
        if not moments:
            shop.do(models.remove, old)
            moments.append(everything_in(source))
        return find(name)

    def write_first(*arguments):
        shop.buy(f"user{len(moments)}", "A0")
        moments.append(None)
        return batches(*arguments)

    monkeypatch.setattr(source.artifacts, "find", delete_first)
    monkeypatch.setattr(dumps, "_batches", write_first)
    assert backups.back_up(source, tmp_path / "backup.zip").missing == []
    backups.restore(restored := opened(), tmp_path / "backup.zip")
    assert everything_in(restored) == moments[0] != everything_in(source)
    assert backups.move(source, opened()).is_behind


def test_nothing_is_overwritten(small, opened):
    shop, path = small
    backups.back_up(shop.service, path)
    other = Bench(opened(migrated=True)).service
    before = path.read_bytes(), everything_in(other)
    for refused in (
        lambda: backups.back_up(other, path),
        lambda: backups.restore(other, path),
        lambda: backups.move(shop.service, other),
        lambda: backups.move(other, other),
    ):
        with pytest.raises(ConflictError, match=r"exists|already holds data"):
            refused()
    assert (path.read_bytes(), everything_in(other)) == before


def test_a_lost_database_is_restored_beside_the_files_that_survived(small, opened):
    shop, path = small
    backups.back_up(shop.service, path)
    fresh = opened()
    fresh.artifacts = shop.service.artifacts
    backups.restore(fresh, path)
    assert Installed(fresh, shop.id).ask() == shop.ask()


def with_manifest(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"tables/events.arrows") + 600] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "damaged"),
        (flip_a_bit, "damaged"),
        (lambda path: with_manifest(path, artifacts=["datasets/1/../../x"]), "damaged"),
        (lambda path: with_manifest(path, format=2, novelty=1), "Upgrade"),
        (lambda path: with_manifest(path, schemaVersion="9999"), "Upgrade"),
    ],
    ids=["cut", "flipped", "stray name", "later format", "later schema"],
)
def test_a_bad_backup_restores_nothing(small, opened, damage, message):
    shop, path = small
    backups.back_up(shop.service, path)
    damage(path)
    target = opened(migrated=True)
    with pytest.raises((InvalidInputError, ConflictError), match=message):
        backups.restore(target, path)
    assert not any(everything_in(target).values())


def test_an_older_schema_is_backed_up_as_it_is_and_restored_up_to_date(opened, postgres, tmp_path):
    old = opened()
    with old.database.writing() as connection:
        schema.upgrade(connection, "0001")
        connection.exec_driver_sql("INSERT INTO scenarios VALUES (1, 'home', '{}')")
    backups.back_up(old, tmp_path / "backup.zip")
    backups.restore(new := opened(postgres, migrated=True), tmp_path / "backup.zip")
    assert everything_in(new)["scenarios"] == ["(1, 'home', {})"]
    with old.database.connect() as connection:
        assert schema.version_of(connection) == "0001"


def test_the_commands_carry_the_generated_key_and_tell_of_lost_files(small, tmp_path):
    shop, path = small

    def run(folder, *arguments):
        unset = dict.fromkeys(["RECENGINE_API_KEY", "RECENGINE_DATABASE_URL"])
        environment = unset | {"RECENGINE_DATA_DIR": str(folder)}
        return CliRunner().invoke(main, list(map(str, arguments)), env=environment)

    old, new = shop.service.settings.data_dir, tmp_path / "new"
    key = run(old, "key").output
    assert "database is empty" in run(new, "backup", path).output
    assert "no folder" in run(old, "backup", tmp_path / "absent/backup.zip").output
    assert "1 files" in run(old, "backup", path).output
    assert run(new, "restore", path).exit_code == 0
    assert run(new, "key").output == key
    moved = run(new, "move", f"sqlite:///{tmp_path}/third.db", "--artifacts", tmp_path / "files")
    assert (moved.exit_code, len(list(tmp_path.glob("files/datasets/*/models/*/model")))) == (0, 1)

    shop.service.artifacts.delete_folder("datasets")
    incomplete = run(old, "backup", tmp_path / "incomplete.zip")
    assert (incomplete.exit_code, "lacks 1 of the files" in incomplete.output) == (1, True)
    assert zipfile.is_zipfile(tmp_path / "incomplete.zip")


def test_a_backup_needs_no_hard_links_and_leaves_out_sign_ins(small, opened, monkeypatch):
    (shop, path), target = small, opened(migrated=True)
    for service in (shop.service, target):
        with service.database.writing() as connection:
            connection.execute(insert(tables.sign_ins).values(digest="a", expires_at=1))
    monkeypatch.delattr(os, "link")  # as on many network shares and removable disks
    assert "sign_ins" not in backups.back_up(shop.service, path).rows
    assert [each for each in path.parent.iterdir() if "backup" in each.name] == [path]
    assert backups.restore(target, path).rows["models"] == 1


def test_a_move_notices_a_setting_that_was_changed_meanwhile(small, opened, monkeypatch):
    (shop, _), load = small, dumps.load

    def change_first(*arguments):
        shop.do(policies.change, {"enabled": False})
        return load(*arguments)

    monkeypatch.setattr(dumps, "load", change_first)
    assert backups.move(shop.service, opened()).is_behind
