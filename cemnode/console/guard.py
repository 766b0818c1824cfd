"""Every request passes here first: a known host, the password, and no other site's form."""

import secrets
import time
from collections import deque
from hmac import compare_digest
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from cemnode.config import LOOPBACK_NAMES, ConsoleSettings

OPEN_BLUEPRINT = "monitoring"  # holds no patient data, and probes call it by any name
MAX_FAILURES = 20
FAILURE_SECONDS = 60
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; style-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Installs itself in `app`."""

    def __init__(self, app: Flask, settings: ConsoleSettings) -> None:
        self._settings = settings
        self._form_token = secrets.token_urlsafe()
        names = *LOOPBACK_NAMES, settings.host, *settings.allowed_hosts
        self._hosts = {name.lower() for name in names} - {"0.0.0.0", "::"}
        self._failures: deque[float] = deque(maxlen=MAX_FAILURES)
        app.before_request(self._check)
        app.after_request(self._add_headers)
        app.jinja_env.globals["form_token"] = self._form_token

    def _check(self) -> None:
        if request.blueprint == OPEN_BLUEPRINT:
            return
        if urlsplit(f"//{request.host}").hostname not in self._hosts:
            abort(421, "This host name is not listed in allowed_hosts under [console].")
        self._check_password()
        is_safe = request.method in ("GET", "HEAD")
        if not (is_safe or _same(request.form.get("token", ""), self._form_token)):
            abort(403, "This form is from another site, or older than the node. Reload its page.")

    def _check_password(self) -> None:
        failures = self._failures
        given = request.authorization
        if len(failures) == MAX_FAILURES and time.monotonic() - failures[0] < FAILURE_SECONDS:
            abort(429, "Too many wrong passwords. Wait a minute.")
        expected = f"{self._settings.user}:{self._settings.password.get_secret_value()}"
        if not (given and _same(f"{given.username}:{given.password}", expected)):
            if given:
                failures.append(time.monotonic())
            challenge = WWWAuthenticate("basic", {"realm": "cemnode", "charset": "UTF-8"})
            raise Unauthorized(
                "Give the user and password from [console].", www_authenticate=challenge
            )

    def _add_headers(self, response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _same(given: str, expected: str) -> bool:
    return compare_digest(given.encode(errors="replace"), expected.encode())
