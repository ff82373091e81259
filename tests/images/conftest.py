import io
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from workers.images import Limits, embed_images


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        page = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        page = page(self) if callable(page) else page
        if page is not None:
            status, headers, body = (200, {}, page) if isinstance(page, bytes) else page
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`pages` holds bytes, (status, headers, bytes), or a function that returns either or None."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests = {}, []
        self.closing = threading.Event()

    def url(self, path, host="images.test", scheme="http"):
        return f"{scheme}://{host}:{self.server_port}{path}"

    def handle_error(self, request, client_address):
        pass  # the downloader hangs up on purpose


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def names(monkeypatch):
    """A fake resolver. A name has a list of answers, given in turn, and the last one repeats."""
    names = {"images.test": [["127.0.0.1"]]}

    def getaddrinfo(host, port, *arguments, **options):
        if host not in names:
            raise socket.gaierror
        addresses = names[host].pop(0) if len(names[host]) > 1 else names[host][0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (ip, port)) for ip in addresses]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


@pytest.fixture
def connections(monkeypatch, server):
    """Every attempt to connect. Only those to the test's own server reach the system."""
    attempts, connect = [], socket.socket.connect

    def only_to_server(self, address):
        attempts.append(address[:2])
        if address[:2] != server.server_address:
            raise ConnectionRefusedError
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", only_to_server)
    return attempts


@pytest.fixture(scope="session")
def save_model():
    transformers = pytest.importorskip("transformers")
    torch = pytest.importorskip("torch")

    def save_model(folder, family="Dinov2Model", seed=0):
        torch.manual_seed(seed)
        size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        vision = size | {"image_size": 16, "patch_size": 8}
        settings = {
            "CLIPModel": {"vision_config": vision, "text_config": size, "projection_dim": 16},
            "ResNetModel": {"embedding_size": 4, "hidden_sizes": [16], "depths": [1]},
        }.get(family, vision)
        kind = getattr(transformers, family)
        network = kind(kind.config_class(**settings))
        network.save_pretrained(folder)
        processor = transformers.BitImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
        processor.save_pretrained(folder)
        return network

    return save_model


@pytest.fixture(scope="session")
def model(save_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_model(folder)
    return folder


@pytest.fixture
def embed(tmp_path, model, names, connections):
    def embed(urls, allowed=("images.test",), model=model, on_progress=lambda _: None, **limits):
        cache = tmp_path / "cache"
        return embed_images(urls, cache, str(model), allowed, on_progress, Limits(**limits))

    return embed


@pytest.fixture(scope="session")
def picture():
    image = pytest.importorskip("PIL.Image")

    def picture(colour="red", size=(20, 20), kind="PNG", mode="RGB", **options):
        file = io.BytesIO()
        image.new(mode, size, colour).save(file, kind, **options)
        return file.getvalue()

    return picture


@pytest.fixture(scope="session")
def reasons():
    return lambda embedded: {
        entry["reason"]: entry["images"] for entry in embedded.report["failures"]
    }
