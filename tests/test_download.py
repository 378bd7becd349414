"""`jaxgap assets`, against a server on this machine."""

import http.server
import subprocess
import threading

import pytest

import jaxgap
from jaxgap.cli.main import main
from jaxgap.shifts import download

CONTENT = {"color_easy.pt": bytes(range(256)) * 40, "video_easy/video0.mp4": b"clip" * 5000}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * site.ranges
            site.requests.append((name, start))
            if name not in site.content:
                return self.send_error(404)
            body = site.content[name][start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: site.cut.pop(name, None)])

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.content, site.cut, site.requests, site.ranges = dict(CONTENT), {}, [], True
        site.url = f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture(autouse=True)
def small_manifest(monkeypatch, request):
    def git(content):
        return (
            subprocess.check_output(["git", "hash-object", "--stdin"], input=content)
            .decode()
            .strip()
        )

    if "assets" not in request.fixturenames:
        monkeypatch.setattr(
            download, "manifest", lambda: {name: git(body) for name, body in CONTENT.items()}
        )


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_continues(server, tmp_path, ranges):
    server.cut["video_easy/video0.mp4"], server.ranges = 7000, ranges
    with pytest.raises(jaxgap.JaxgapError, match="Repeat the command"):
        jaxgap.download_assets(tmp_path, server.url)
    assert not (tmp_path / "video_easy" / "video0.mp4").exists()
    for _ in range(2):
        main(["assets", f"--out={tmp_path}", f"--source={server.url}"])
    assert server.requests[2:] == [("video_easy/video0.mp4", 7000 * ranges)]
    assert {name: (tmp_path / name).read_bytes() for name in CONTENT} == CONTENT


def test_a_wrong_file_is_discarded_and_a_users_own_is_kept(server, tmp_path):
    server.content["color_easy.pt"] = b"something else"
    with pytest.raises(jaxgap.JaxgapError, match="wrong checksum"):
        jaxgap.download_assets(tmp_path, server.url)
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]
    (tmp_path / "color_easy.pt").write_text("mine")
    with pytest.raises(jaxgap.JaxgapError, match="not the official file"):
        jaxgap.download_assets(tmp_path, server.url)
    assert (tmp_path / "color_easy.pt").read_text() == "mine"


def test_official_files_pass_their_checksums_and_are_then_found_by_default(
    server, assets, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    whole = download.manifest()
    present = {name: checksum for name, checksum in whole.items() if (assets / name).is_file()}
    assert len(whole) == 112 and len(present) > 2
    monkeypatch.setattr(download, "manifest", lambda: present)
    server.content = {name: (assets / name).read_bytes() for name in present}
    main(["assets", f"--source={server.url}"])
    assert (
        jaxgap.make("walker-walk", 24).with_shift("color_hard").shift.assets
        == "DMC-GB color_hard: 100 palettes"
    )
