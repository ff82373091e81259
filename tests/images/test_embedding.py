import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from recengine.errors import RecengineError
from workers.images.cache import VectorCache


def counts(embedded):
    return {
        how: n for how in ("embedded", "cached", "stale", "failed") if (n := embedded.report[how])
    }


def test_each_url_gets_the_vector_of_its_own_image(embed, server, picture):
    server.pages = {f"/{n}": picture((6 * n, 255 - 6 * n, 0)) for n in range(40)}
    urls = [server.url(f"/{n}") for n in range(40)]
    progress = []
    embedded = embed([*urls, urls[0]], on_progress=progress.append)
    assert (embedded.vectors.shape, embedded.vectors.dtype) == ((41, 16), np.float32)
    np.testing.assert_allclose(np.linalg.norm(embedded.vectors, axis=1), 1, rtol=1e-5)
    assert (embedded.vectors[0] == embedded.vectors[40]).all()
    assert (np.diff(embedded.vectors[:40] @ embedded.vectors[0]) < 0).all()
    assert (counts(embedded), len(server.requests)) == ({"embedded": 40}, 40)
    assert progress == sorted(progress)
    assert progress[0] < progress[30] < progress[-1] == 1


def test_no_urls_give_no_rows(embed):
    assert embed([]).vectors.shape == (0, 16)


def test_a_url_is_remembered_for_a_while(embed, server, picture):
    server.pages["/a"], urls = picture("red"), [server.url("/a")]
    red = embed(urls)
    server.pages["/a"] = picture("blue")
    again = embed(urls)
    assert (counts(again), len(server.requests)) == ({"cached": 1}, 1)
    assert (again.vectors == red.vectors).all()
    assert not np.allclose(embed(urls, url_memory_seconds=0).vectors, red.vectors)


def test_known_content_is_not_embedded_again(embed, server, picture):
    server.pages = {"/a": picture(), "/b": picture()}
    embed([server.url("/a")])
    assert counts(embed([server.url("/b")])) == {"cached": 1}


@pytest.mark.parametrize(("status", "outcome"), [(503, "stale"), (404, "failed")])
def test_an_old_vector_outlasts_an_outage_but_not_a_removal(
    embed, server, picture, status, outcome
):
    server.pages["/a"] = picture()
    embed([server.url("/a")])
    server.pages["/a"] = (status, {}, b"")
    assert counts(embed([server.url("/a")], url_memory_seconds=0)) == {outcome: 1}


def test_long_unused_vectors_are_dropped(tmp_path, monkeypatch):
    with closing(VectorCache(tmp_path, b"model")) as cache:
        cache.store({"new": b"new"}, {b"new": np.ones(2, np.float32)})
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: 0.0)
            cache.store({"old": b"old"}, {b"old": np.ones(2, np.float32)})
    with closing(VectorCache(tmp_path, b"model")) as cache:
        assert cache.by_content(b"old") is None
        assert cache.by_content(b"new").tolist() == [1, 1]


def test_a_cache_can_be_shared(tmp_path):
    def fill(_):
        with closing(VectorCache(tmp_path, b"model")) as cache:
            for n in range(10):
                cache.store({str(n): bytes([n])}, {bytes([n]): np.float32([n])})
            return [cache.by_url(str(n))[0][0] for n in range(10)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fill, range(4))) == [list(range(10))] * 4


def test_a_stopped_call_keeps_its_finished_work(embed, server, picture):
    def stop(share):
        if share > 0:
            raise LookupError

    server.pages = {f"/{n}": picture((n, 0, 0)) for n in range(60)}
    urls = [server.url(path) for path in server.pages]
    with pytest.raises(LookupError):
        embed(urls, on_progress=stop)
    assert counts(embed(urls)) == {"cached": 16, "embedded": 44}


@pytest.mark.parametrize(
    "family", ["Dinov2Model", "ViTForImageClassification", "ResNetModel", "CLIPModel"]
)
def test_vectors_are_cached_for_one_set_of_weights(
    embed, server, picture, save_model, tmp_path, family
):
    server.pages["/a"], urls, folder = picture(), [server.url("/a")], tmp_path / "model"
    save_model(folder, family)
    first = embed(urls, model=folder)
    assert counts(embed(urls, model=folder)) == {"cached": 1}
    (tmp_path / "cache" / "vectors.sqlite").unlink()
    np.testing.assert_allclose(embed(urls, model=folder).vectors, first.vectors, atol=1e-6)
    save_model(folder, family, seed=1)
    assert counts(embed(urls, model=folder)) == {"embedded": 1}


def test_pickled_weights_are_refused(embed, save_model, tmp_path):
    weights = save_model(tmp_path).state_dict()
    pytest.importorskip("torch").save(weights, tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(RecengineError, match=r"model\.safetensors"):
        embed([], model=tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 2}, "lack weights"),
        (
            {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}},
            "custom",
        ),
    ],
)
def test_incomplete_models_and_their_code_are_refused(embed, save_model, tmp_path, change, message):
    save_model(tmp_path)
    (tmp_path / "own.py").write_text("raise SystemExit")
    config = json.loads((tmp_path / "config.json").read_text()) | change
    for derived in ("out_features", "out_indices", "stage_names"):
        config.pop(derived, None)
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(RecengineError, match=message):
        embed([], model=tmp_path)


def test_without_the_extra_the_error_names_it():
    script = (
        "import sys; sys.modules.update(PIL=None, torch=None, transformers=None)\n"
        "from workers.images import embed_images; embed_images([], None, '', [], print)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert b"RecengineError: Embedding images needs the extra 'images'" in result.stderr


class TestDecoding:
    @pytest.fixture
    def decode(self, picture):
        return pytest.importorskip("workers.images.decoding").decode

    @pytest.mark.parametrize(
        ("options", "colour"),
        [
            *[({"kind": kind}, (255, 0, 0)) for kind in ("JPEG", "PNG", "GIF", "WEBP", "AVIF")],
            ({"kind": "JPEG", "mode": "CMYK", "colour": (0, 255, 255, 0)}, (255, 0, 0)),
            ({"mode": "RGBA", "colour": (0, 0, 0, 0)}, (255, 255, 255)),
            ({"mode": "P", "colour": 0, "transparency": 0}, (255, 255, 255)),
            ({"mode": "I;16", "colour": 2**15}, (127, 127, 127)),
        ],
    )
    def test_a_picture_looks_as_it_does_on_a_white_page(self, decode, picture, options, colour):
        assert decode(picture(**options), 400).getpixel((5, 5)) == pytest.approx(colour, abs=3)

    def test_a_photo_is_turned_upright(self, decode, picture):
        exif = pytest.importorskip("PIL.Image").Exif()
        exif[0x0112] = 6
        assert decode(picture(size=(30, 20), kind="JPEG", exif=exif), 600).size == (20, 30)

    def test_a_thin_strip_cannot_be_blown_up(self, decode, picture):
        assert decode(picture(size=(1, 50_000)), 50_000).size == (1, 2)

    def test_large_cut_off_and_unusual_files_are_refused(self, embed, server, picture, reasons):
        files = [picture(size=(21, 20)), picture(kind="JPEG")[:-20], picture(kind="TIFF")]
        server.pages = {f"/{n}": file for n, file in enumerate(files)}
        embedded = embed([server.url(path) for path in server.pages], pixels=400)
        assert reasons(embedded) == {"too many pixels": 1, "not a readable image": 2}
