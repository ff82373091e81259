import pytest

from app.infra.settings import Settings
from recengine import InvalidInputError


@pytest.mark.parametrize(
    ("written", "meant"),
    [("DATABASE_URI", "DATABASE_URL"), ("DATABSE_URL", "DATABASE_URL"), ("APIKEY", "API_KEY")],
)
def test_a_misspelt_setting_is_refused_with_the_right_name(monkeypatch, written, meant):
    monkeypatch.setenv(f"RECENGINE_{written}", "secret")
    with pytest.raises(InvalidInputError, match=rf"{written}\. Did you mean RECENGINE_{meant}\?$"):
        Settings.from_environment()


def test_the_variables_of_kubernetes_and_of_the_command_line_pass(monkeypatch):
    for name in ("URL", "NEW_DATABASE_URL", "PORT", "REDIS_PORT", "DATABASE_PORT", "SERVICE_HOST"):
        monkeypatch.setenv(f"RECENGINE_{name}", "tcp://127.0.0.1:1")
    monkeypatch.setenv("DATABASE_URI", "another program's")
    monkeypatch.setenv("RECENGINE_KEPT_MODELS", "3")
    assert Settings.from_environment().kept_models == 3
