"""`calibrate serve`: the page on this machine's loopback address."""

import logging
import secrets
import shutil
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout
from waitress import create_server

from calibrate._core.errors import InputError
from calibrate._core.files import make_private, write_atomically
from calibrate.app.guards import behind_token
from calibrate.app.runner import Runner
from calibrate.app.web import REQUEST_BYTES, create_app
from calibrate.app.workspace import Workspace, keep_libraries_in

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8347


def serve(
    folder: Path | None, port: int | None, open_browser: bool, tell: Callable[[str], None]
) -> None:
    """Serves until the process is stopped. With no `port`, the usual one or any free one."""
    folder = (folder or Path.home() / "calibrate-studies").absolute()
    try:
        make_private(folder)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be made private to you ({error.strerror}); give a folder of your own "
            "with --folder"
        ) from None
    noted = folder / ".address"
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        where = f" at {noted.read_text()}" if noted.exists() else ""
        raise InputError(f"the page for {folder} is already running{where}; open that") from None
    with lock:
        listener, workspace = listen(port), Workspace(folder)
        token = secrets.token_urlsafe()
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        write_atomically(noted, address.encode())
        shutil.rmtree(workspace.temporary, ignore_errors=True)
        keep_libraries_in(folder)
        # A request that waits its turn is no news to the user.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        runner = Runner(folder)
        server = create_server(
            behind_token(create_app(workspace, runner), token),
            sockets=[listener],
            threads=8,
            max_request_body_size=REQUEST_BYTES,
        )
        runner.warm_up()
        tell(f"The page is at {address}")
        tell(f"Its studies are kept in {folder}. Leave this window open; Ctrl-C stops the page.")
        if open_browser:
            link = _link_to(address, folder).as_uri()
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        try:
            server.run()
        finally:
            runner.close()


def _link_to(address: str, folder: Path) -> Path:
    """A private file that leads to the address. Any account can read a browser's arguments."""
    path = folder / "open-the-page.html"
    page = f'<meta http-equiv="refresh" content="0; url={address}"><a href="{address}">Open</a>'
    write_atomically(path, f"<!doctype html><title>calibrate</title>{page}".encode())
    return path


def listen(port: int | None) -> socket.socket:
    """A socket that only this machine can reach."""
    try:
        return socket.create_server((_LOOPBACK, _USUAL_PORT if port is None else port))
    except OSError:
        if port is None:
            return socket.create_server((_LOOPBACK, 0))
        raise InputError(f"--port {port} is in use or not allowed; choose another") from None
