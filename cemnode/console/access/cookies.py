"""The console's two cookies and its form token, all signed with a key that outlasts restarts."""

import hmac
import secrets

from flask import Flask, Response, after_this_request, current_app, g, request, session
from flask.sessions import SecureCookieSessionInterface
from itsdangerous import BadData, Signer, URLSafeSerializer

from cemnode.config import ConsoleSettings
from cemnode.store.accounts import name_key
from cemnode.store.sql.tables import hashed

FAMILIAR_SECONDS = 365 * 86_400
MAX_FAMILIAR_NAMES = 40  # a reading room's workstation has many users


class _Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure  # one console may be reached both by HTTPS and on loopback


def set_up_cookies(app: Flask, settings: ConsoleSettings, secret: str) -> None:
    """Give `app` its key. A new configured user or password changes it, and ends all sessions."""
    credentials = f"{settings.user}:{settings.password.get_secret_value()}"
    app.secret_key = hmac.digest(secret.encode(), credentials.encode(), "sha256")
    app.session_interface = _Sessions()
    # Browsers keep cookies by host, whatever the port, and a host may have several nodes.
    app.config["SESSION_COOKIE_NAME"] = f"cemnode-{hashed(f'cookie {secret}')[:8]}"
    app.config["SESSION_COOKIE_SAMESITE"] = "Lax"


def form_token() -> str:
    """What this request's user must send with each form. No other site can know it."""
    if user := g.get("user"):
        owner = f"user {user.name}"
    else:
        owner = f"visitor {session.setdefault('visitor', secrets.token_urlsafe())}"
    return Signer(_key(), salt="form").get_signature(owner).decode()


def familiar_browser(name: str) -> str | None:
    """This browser's ID, if the right password for `name` has been given in it."""
    browser, names = _browser()
    return browser if _short(name) in names else None


def remember_browser(name: str) -> None:
    """Make this browser familiar under `name`."""
    browser, names = _browser()
    if _short(name) in names:
        return
    names = [*names, _short(name)][-MAX_FAMILIAR_NAMES:]
    value = _serializer().dumps([browser, names])

    @after_this_request
    def set_cookie(response: Response) -> Response:
        response.set_cookie(
            _browser_cookie(),
            value,
            max_age=FAMILIAR_SECONDS,
            secure=request.is_secure,
            httponly=True,
            samesite="Lax",
        )
        return response


def _browser() -> tuple[str, list[str]]:
    try:
        browser, names = _serializer().loads(request.cookies.get(_browser_cookie(), ""))
    except BadData:
        return secrets.token_urlsafe(16), []
    return browser, names


def _browser_cookie() -> str:
    return f"{current_app.config['SESSION_COOKIE_NAME']}-browser"


def _short(name: str) -> str:
    return hashed(name_key(name))[:16]


def _serializer() -> URLSafeSerializer:
    return URLSafeSerializer(_key(), salt="browser")


def _key() -> bytes:
    return current_app.config["SECRET_KEY"]
