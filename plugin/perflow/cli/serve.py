import logging
import os
import re
import shlex
import signal
from contextlib import suppress
from pathlib import Path

import click

from perflow.cli.messages import end_progress, tell
from perflow.errors import UsageError


@click.command("serve")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="On 127.0.0.1; 0 takes any.  [default: one of your own, or any if that is taken]",
)
@click.option(
    "--socket",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Listen on this Unix socket instead. --port is then the tunnel's.",
)
@click.option("--url", metavar="URL", help="Its address behind a proxy, with any path.")
def command(port: int | None, path: Path | None, url: str | None) -> None:
    """Browse your runs, and as staff the site's, in a web browser.

    It prints the address to open, which has a secret token, and runs until Ctrl-C.
    """
    from perflow.serve.server import on_path, on_port, serve, usual_port
    from perflow.store.paths import own_name

    if url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^?#\s]*)?", url, re.ASCII):
        raise UsageError(f'--url is "{url}". Give one such as https://portal.example.org/perflow.')

    def announce(token: str) -> None:
        near = (port or usual_port()) if path else listener.getsockname()[1]
        far = path.absolute() if path else f"127.0.0.1:{near}"
        end_progress()
        print(f"{(url or f'http://127.0.0.1:{near}').rstrip('/')}/{token}/", flush=True)
        if not url:
            tunnel = ["ssh", "-L", f"{near}:{far}", f"{own_name()}@{os.uname().nodename}"]
            print(
                f"To open that on your own computer, first run there:\n  {shlex.join(tunnel)}",
                flush=True,
            )
        tell("whoever has that address sees what you may see. Ctrl-C stops the server.")

    # The address must be the first line, and a busy moment is no news.
    logging.getLogger("perflow").setLevel(logging.WARNING)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), on_path(path) if path else on_port(port) as listener:
        serve(listener, url, announce)
