"""How `perflow serve` listens, whom it refuses, and how it works behind a proxy."""

import re
import shutil
import socket
import stat
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from harness.apps import ROOT
from harness.served import get, in_chromium, serving
from harness.user import User, wait_until
from perflow.temporary import plain_folder


@pytest.fixture(scope="module")
def address(tmp_path_factory, published):
    user = User(tmp_path_factory.mktemp("served"))
    shutil.copytree(published, user.store)
    with serving(user) as found:
        yield found


@pytest.fixture
def socket_path():
    """pytest's own folders are too long for a socket's name."""
    with plain_folder() as folder:
        yield folder / "socket"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_it_prints_its_address_and_the_tunnel_and_listens_on_loopback(user):
    with user.start("perflow", "serve", "--port", port := free_port()) as server:
        try:
            lines = [server.stdout.readline() for _ in range(3)]
            listening = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
            taken = user.perflow("serve", "--port", port, code=1).stderr
            assert "There are no runs yet" in get(lines[0].strip())[1]
        finally:
            server.terminate()
    assert re.fullmatch(rf"http://127.0.0.1:{port}/[0-9a-f]{{32}}/\n", lines[0])
    assert f"ssh -L {port}:127.0.0.1:{port} " in lines[2]
    own = [row[1] for row in listening if row[3] == "0A" and row[1].endswith(f":{port:04X}")]
    assert own == [f"0100007F:{port:04X}"]
    assert "Give another --port" in taken


def test_without_the_token_or_by_another_name_there_is_nothing(address):
    root, token, _ = address.rsplit("/", 2)
    assert "frames" in get(address)[1]
    wrong = "", "run?id=r000", "plotly.js", f"{token[:-1]}/", f"{token}0/", f"x/{token}/", "%ff/"
    answers = [get(f"{root}/{path}") for path in (*wrong, f"?token={token}")]
    hosts = "elsewhere.invalid", "127.0.0.1.elsewhere.invalid", ""
    answers += [get(address, Host=host) for host in hosts]
    assert {(status, "frames" in page, token in page) for status, page, _ in answers} == {
        (403, False, False)
    }
    status, page, _ = get(address, Host="localhost@elsewhere.invalid")  # malformed: RFC 9112, 3.2
    assert (status, "frames" in page, token in page) == (400, False, False)
    assert get(address, Host="localhost:9999")[0] == 200  # a tunnel's other end
    assert get(address)[2]["Referrer-Policy"] == "no-referrer"
    assert get(address, "POST")[0] == 405
    assert get(address.rstrip("/"))[2]["Location"] == f"{token}/"


@pytest.mark.parametrize(
    ("view", "status", "said"),
    [
        ("?q=" + quote("' OR 1=1; --"), 200, "No run fits"),
        ("?q=%25&app=%00&state=%ff&user=../..&host=x", 200, "No run fits"),
        ("?page=7", 200, "No run fits"),
        ("?sort=" + quote("1; DROP TABLE runs"), 400, "Sort must be one of"),
        ("?page=-1", 400, "whole number"),
        ("?days=" + "9" * 30, 400, "whole number"),
        ("?q=" + "a+" * 21, 400, "20 words at most"),
        ("?q=" + "a" * 20_001, 400, "Shorten it"),
        ("run?id=../../etc/passwd", 400, "no run&#39;s id"),
        ("run?id=rffffff", 404, "no run rffffff that you may read"),
        ("diff?run=r000", 400, "tick two"),
        ("history?app=%3Cb%3E", 404, "&lt;b&gt;"),
        ("live?job=--all", 400, "names no job"),
        ("site", 404, "may read others"),
        ("static/../page.py", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_request_s_text_stays_text_and_a_wrong_one_says_why(address, view, status, said):
    found, page, _ = get(address + view)
    assert (found, said in page) == (status, True)


def test_a_new_run_appears_and_an_old_bookmark_outlives_its_token(reader, apps):
    port = f"--port={free_port()}"
    with in_chromium(None) as browser:
        with serving(reader, port) as first:
            reader.profile(apps.split, 0.01)
            browser.goto(f"{first}?app=split")
            assert len(browser.rows("#runs")) == 1
        with serving(reader, port) as second:
            browser.goto(second)
            browser.goto(f"{first}?app=split")
            browser.until(
                f"location.href === '{second}?app=split' && document.getElementById('runs')"
            )
    assert first != second


@contextmanager
def nginx(user, port, location):
    program = ROOT / ".cache/nginx/usr/sbin/nginx"
    if not program.exists():
        pytest.skip("nginx is not unpacked in .cache/nginx")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (user.folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; {location} }} }}""")
    with user.start(program, "-p", user.folder, "-c", "nginx.conf", "-e", "nginx.log") as proxy:
        try:
            wait_until(lambda: (user.folder / "nginx.pid").exists())
            yield
        finally:
            proxy.terminate()


def browse_under(address, prefix):
    with in_chromium(None) as browser:
        browser.goto(address)
        browser.link("Elapsed")
        browser.follow("#runs tbody a")
        browser.drawn()
        assert urlsplit(browser.evaluate("location.href")).path.startswith(f"{prefix}/")
        browser.link("Runs")
        assert len(browser.rows("#runs")) == 3


@pytest.mark.parametrize("upstream_path", ["", ":/"], ids=["the path is kept", "it is taken off"])
def test_under_a_path_behind_a_proxy_on_a_private_socket(reader, socket_path, upstream_path):
    port = free_port()
    location = f"""location /node/login1/ {{ proxy_set_header Host $http_host;
        proxy_pass http://unix:{socket_path}{upstream_path}; }}"""
    options = "--socket", socket_path, f"--url=http://127.0.0.1:{port}/node/login1"
    with serving(reader, *options) as address, nginx(reader, port, location):
        assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
        assert "Give another --socket" in reader.perflow("serve", *options, code=1).stderr
        assert get(f"http://127.0.0.1:{port}/node/login1/")[0] == 403
        browse_under(address, "/node/login1")
    assert not socket_path.exists()


def test_the_app_for_open_ondemand(reader, socket_path):
    """waitress stands for Passenger, which also gives the path's start as SCRIPT_NAME."""
    folder, port = Path(reader.perflow("path", "ondemand").stdout.strip()), free_port()
    command = folder / "bin/python", "-m", "waitress", f"--unix-socket={socket_path}"
    command += "--url-prefix=/pun/sys/perflow", "passenger_wsgi:application"
    variables = {"PYTHONPATH": folder, "PYTHONDONTWRITEBYTECODE": 1}
    assert "only OnDemand may run it" in "".join(
        reader.start(*command, env=variables).communicate()
    )
    location = f"location /pun/ {{ proxy_pass http://unix:{socket_path}; }}"
    with reader.start(*command, env=variables | {"IN_PASSENGER": 1}) as app:
        try:
            wait_until(socket_path.exists)
            with nginx(reader, port, location):
                browse_under(f"http://127.0.0.1:{port}/pun/sys/perflow", "/pun/sys/perflow")
        finally:
            app.terminate()
