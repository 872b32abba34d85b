import contextlib
import json

import pytest
from harness.servers import Collector, Server
from harness.sidecar import Sidecar, View
from interop.programs import LlamaServer, Ollama
from interop.viewer import Viewer, chromium


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """Two slots, which n=2 needs."""
    with LlamaServer(tmp_path_factory.mktemp("llama"), "--parallel", 2) as server:
        yield server


@pytest.fixture(scope="session")
def one_slot_llama(tmp_path_factory):
    """With context shift, so that a generation can outlast any test."""
    with LlamaServer(
        tmp_path_factory.mktemp("llama"), "--parallel", 1, "--context-shift"
    ) as server:
        yield server


@pytest.fixture(scope="session")
def embedding_llama(tmp_path_factory):
    with LlamaServer(
        tmp_path_factory.mktemp("llama"), "--embeddings", "--pooling", "mean"
    ) as server:
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with Ollama(tmp_path_factory.mktemp("ollama")) as server:
        server.create_model()
        yield server


@pytest.fixture
def engine(request):
    """The fixture named by an indirect parameter."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def sidecar_for():
    """Starts sidecars that end with the test."""
    with contextlib.ExitStack() as stack:

        def start(engine, *flags):
            quick = ["--otlp-delay", "10ms", "--flush-timeout", "500ms", "--drain-timeout", "1s"]
            sidecar = Sidecar(engine.url, *quick, *flags)
            stack.callback(sidecar.stop)
            return sidecar

        yield start


@pytest.fixture
def span_sink():
    with contextlib.closing(Collector()) as sink:
        yield sink


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def start(browser):
    """Every test also fails on a console message, a CSP violation or a foreign request."""
    with contextlib.ExitStack() as stack:

        def start_viewer(*flags):
            engine = Server()
            stack.callback(engine.close)
            sidecar = Sidecar(engine.url, *flags)
            stack.callback(sidecar.stop)
            context = browser.new_context(
                viewport={"width": 1440, "height": 900},
                permissions=["clipboard-read", "clipboard-write"],
            )
            stack.callback(context.close)
            viewer = Viewer(context.new_page(), engine, sidecar)
            stack.callback(viewer.check)
            return viewer

        yield start_viewer


@pytest.fixture
def show(browser):
    """Opens the viewer of a running tracecar, by default in a zone whose hours are not its own."""
    with contextlib.ExitStack() as stack:

        def open_page(server, address="", zone="Asia/Kolkata", width=1280):
            context = browser.new_context(
                viewport={"width": width, "height": 720},
                timezone_id=zone,
                permissions=["clipboard-read", "clipboard-write"],
            )
            stack.callback(context.close)
            viewer = Viewer(context.new_page(), None, server)
            stack.callback(viewer.check)
            viewer.page.goto(f"{server.admin_url}/{address}")
            return viewer

        yield open_page


@pytest.fixture
def show_rows(show, tmp_path):
    """The same under `tracecar view`, on a log of those rows. Its path is `viewer.log`."""
    with contextlib.ExitStack() as stack:

        def open_rows(rows, *flags, **options):
            path = tmp_path / "rows.jsonl"
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            viewer = show(stack.enter_context(View(*flags, path)), **options)
            viewer.log = path
            stack.callback(viewer.page.close)
            return viewer

        yield open_rows
