"""Refuses requests that come from anywhere but the page itself, and its owner, on this machine."""

from wsgiref.types import WSGIApplication

from flask import Flask, Response, abort, request
from werkzeug.middleware.dispatcher import DispatcherMiddleware

_HOSTS = ("127.0.0.1", "localhost")
_READING = ("GET", "HEAD")
# The report and the review hold their own styles. Scripts come only from the page's own files.
_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
)


def behind_token(app: Flask, token: str) -> WSGIApplication:
    """The app, under addresses that begin with the token, as any account can reach the port.

    A cookie would not do, since a browser sends it to every port of this machine.
    """
    app.config["APPLICATION_ROOT"] = f"/{token}"
    words = "This address lacks the page's token. Open the one in the window that started the page."
    return DispatcherMiddleware(Response(words, 403, mimetype="text/plain"), {f"/{token}": app})


def refuse_strangers() -> None:
    """Another site's page may point its own name at this machine, or post a form to it."""
    host, port = request.headers.get("Host", "").lower(), request.environ["SERVER_PORT"]
    own = [f"{name}:{port}" for name in _HOSTS]
    if port == "80":
        # A browser leaves the usual port out.
        own += _HOSTS
    if host not in own:
        abort(Response("This page answers only at its own address.", 403, mimetype="text/plain"))
    if request.method in _READING:
        return
    # A browser always sends one of the two. What sends neither is a program on this machine.
    origin = request.headers.get("Origin", f"http://{host}")
    site = request.headers.get("Sec-Fetch-Site", "same-origin")
    if origin != f"http://{host}" or site != "same-origin":
        abort(Response("Requests from another site are refused.", 403, mimetype="text/plain"))


def add_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response
