"""`perflow serve`, and two browsers that are driven alike."""

import http.client
import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from marionette_driver import By
from marionette_driver.marionette import Marionette
from playwright.sync_api import Error

from harness.apps import need
from harness.browser import chromium
from harness.user import wait_until

_CELLS = """[...document.querySelectorAll(%s + ' tbody tr')].map(row => Object.fromEntries(
    [...row.cells].map((cell, i) => [row.closest('table').tHead.rows[0].cells[i].textContent.trim(),
        cell.querySelector('input')?.value ?? cell.textContent])))"""


@contextmanager
def serving(user, *options):
    """Gives its address. It must end cleanly, and with no traceback."""
    with user.start("perflow", "serve", *(options or ["--port=0"])) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, server.stderr.read()
            yield address
        finally:
            server.terminate()
            said = server.communicate(timeout=60)[1]
        assert (server.returncode, "Traceback" in said) == (0, False), said


def get(address, method="GET", **headers):
    """The status, the text and the headers, with no redirect followed."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=120)
    try:
        connection.request(method, address.split(parts.netloc, 1)[1], headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace"), response.headers
    finally:
        connection.close()


class _Browser:
    """A subclass has goto, back, click, type and evaluate."""

    def until(self, expression):
        return wait_until(lambda: self.evaluate(expression), 120)

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)})?.textContent")

    def rows(self, selector):
        return self.evaluate(_CELLS % json.dumps(selector))

    def follow(self, selector, action=None):
        """Clicks, and waits for the next page to be whole."""
        self.evaluate("document.body.dataset.left = 1")
        (action or self.click)(selector)
        self.until("document.readyState === 'complete' && !document.body.dataset.left")

    def link(self, text, within="body"):
        """Follows the first with that text."""
        links = f"[...document.querySelectorAll({json.dumps(f'{within} a')})]"
        self.evaluate(f"{links}.find(a => a.textContent === {json.dumps(text)}).id = 'followed'")
        self.follow("#followed")

    def drawn(self):
        self.until("document.body.dataset.drawn")


class _Chromium(_Browser):
    def __init__(self, page):
        self._page = page
        self.goto, self.back, self.click = page.goto, page.go_back, page.click

    def type(self, selector, text):
        self._page.type(selector, text)

    def evaluate(self, expression):
        try:
            return self._page.evaluate(expression)
        except Error as error:
            if "context was destroyed" not in error.message:
                raise
            return None


class _Firefox(_Browser):
    def __init__(self, client):
        self._client = client
        self.goto, self.back = client.navigate, client.go_back

    def click(self, selector):
        self._client.find_element(By.CSS_SELECTOR, selector).click()

    def type(self, selector, text):
        self._client.find_element(By.CSS_SELECTOR, selector).send_keys(text)

    def evaluate(self, expression):
        return self._client.execute_script(f"return ({expression})", sandbox=None)


@contextmanager
def in_chromium(_):
    with chromium() as browser:
        page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        yield _Chromium(page)
        assert faults == []


@contextmanager
def in_firefox(folder):
    """It resolves no name, so it reaches nothing but 127.0.0.1."""
    settings = {"network.dns.disabled": True, "network.proxy.type": 0, "marionette.port": 0}
    settings |= {"network.captive-portal-service.enabled": False}
    settings |= {"network.connectivity-service.enabled": False}
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(v)});\n" for key, v in settings.items())
    (folder / "user.js").write_text("".join(lines))
    command = [
        need("firefox-esr"),
        "--headless",
        "--marionette",
        "--no-remote",
        "--profile",
        folder,
    ]
    command += ["--width=1280", "--height=900"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, env={"HOME": str(folder), "PATH": "/usr/bin:/bin"}, **quiet
    ) as firefox:
        try:
            noted = folder / "MarionetteActivePort"
            port = int(wait_until(lambda: noted.exists() and noted.read_text(), 180))
            client = Marionette("127.0.0.1", port)
            client.start_session()
            yield _Firefox(client)
            client.delete_session()
        finally:
            firefox.terminate()
