import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from otel_diag._jaeger import JaegerError, release
from otel_diag._jaeger.finding import find_jaeger

NAME = release.archive_name()
BINARY = f"{NAME.removesuffix('.tar.gz')}/jaeger"


def archive(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as packed:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    files, asked = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body, length = files.get(self.path, (b"", 0))
            self.send_response(200 if self.path in files else 404)
            self.send_header("content-length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def put(data, checksum=None, cut=None):
        sums = f"{'0' * 64}  other.zip\n{checksum or hashlib.sha256(data).hexdigest()} *deploy/{NAME}\n".encode()
        files[f"/v{release.VERSION}/jaeger-{release.VERSION}.sha256sum.txt"] = sums, len(sums)
        files[f"/v{release.VERSION}/{NAME}"] = data[:cut], len(data)
        return asked

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv(release.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", "")
    yield put
    server.shutdown()
    server.server_close()


def test_a_verified_download_is_cached(publish):
    data, progress = archive({BINARY: b"binary", "other": b""}), []
    asked = publish(data)
    found = [find_jaeger(None, print, lambda *amounts: progress.append(amounts)).binary for _ in range(2)]
    assert found == [str(release.cached_path())] * 2 and len(asked) == 2 and progress[-1] == (len(data), len(data))
    assert release.cached_path().read_bytes() == b"binary" and release.cached_path().stat().st_mode & 0o100


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ({BINARY: b"binary"}, {"checksum": "f" * 64}, "wrong checksum"),
        ({BINARY: b"binary"}, {"cut": 40}, "cut off"),
        ({BINARY: b"binary", "../../escaped": b"x"}, {}, "escapes"),
        ({BINARY: b"binary", "/escaped": b"x"}, {}, "escapes"),
        ({BINARY: "../link"}, {}, "does not hold"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(members, options, message, publish, tmp_path):
    publish(archive(members), **options)
    with pytest.raises(JaegerError, match=message):
        release.download(lambda *_: None)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


def test_a_missing_release_is_named(publish):
    with pytest.raises(JaegerError, match="404"):
        release.download(lambda *_: None)
