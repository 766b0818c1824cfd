"""Every request passes here first: a known host, a user who may, and no other site's form."""

import re
from collections.abc import Mapping
from hmac import compare_digest
from urllib.parse import urlsplit

from flask import Flask, abort, flash, g, redirect, request, url_for
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from cemnode.config import LOOPBACK_NAMES
from cemnode.console.access.cookies import form_token
from cemnode.console.access.sign_in import Sessions, own_path
from cemnode.console.access.users import User
from cemnode.console.context import Access
from cemnode.store.audit import Action, Audit

OPEN_BLUEPRINT = "monitoring"  # holds no patient data, and probes call it by any name
REFRESH_HEADER = "X-Refresh"  # a page asks by itself, which keeps nobody signed in
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; style-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Guard:
    """Installs itself in `app`. A blueprint that `access` does not name is for admins."""

    def __init__(
        self, app: Flask, sessions: Sessions, audit: Audit, access: Mapping[str, Access]
    ) -> None:
        self._sessions = sessions
        self._audit = audit
        self._access = access
        names = *LOOPBACK_NAMES, sessions.settings.host, *sessions.settings.allowed_hosts
        self._hosts = {name.lower() for name in names} - {"0.0.0.0", "::"}
        app.before_request(self._check)
        app.after_request(_add_headers)

    def _check(self) -> Response | None:
        if request.blueprint == OPEN_BLUEPRINT:
            return None
        if urlsplit(f"//{request.host}").hostname not in self._hosts:
            abort(421, "This host name is not listed in allowed_hosts under [console].")
        needed = self._needed()
        if needed is not Access.ANYONE:
            if not (user := self._user()):
                return _ask_for_password()
            g.user = user
            if needed is Access.ADMIN and not user.is_admin:
                return self._turn_reader_away(user)
        return None if _is_reading() or _has_form_token() else _refuse_form()

    def _needed(self) -> Access:
        if request.endpoint == "static":
            return Access.ANYONE
        if request.routing_exception:  # only users learn which pages exist
            return Access.READER
        return self._access.get(request.blueprint or "", Access.ADMIN)

    def _user(self) -> User | None:
        if user := self._sessions.user(is_use=REFRESH_HEADER not in request.headers):
            g.has_session = True
            return user
        given = request.authorization
        if given and given.type == "basic":
            return self._sessions.passwords.check(given.username or "", given.password or "")
        return None

    def _turn_reader_away(self, user: User) -> Response:
        if request.path == "/":
            first = "review.worklist" if "review" in self._access else "account.overview"
            return redirect(url_for(first), 303)
        detail = f"{request.url_rule} is not for {user.signature}"
        self._audit.access([""], Action.DENIED, user.name, detail)
        raise Forbidden("This page is for admins.")


def page_behind() -> str:
    """The page to go back to: the one asked for, or the one whose form was sent."""
    asked = f"{request.path}?{request.query_string.decode('latin-1')}"
    sent_from = re.sub(r"^https?://[^/]*", "", request.referrer or "")
    return own_path(asked.removesuffix("?") if _is_reading() else sent_from)


def _is_reading() -> bool:
    return request.method in ("GET", "HEAD")


def _is_browser() -> bool:
    accepted = request.headers.get("Accept", "")
    return "text/html" in accepted or accepted.startswith("image/")


def _ask_for_password() -> Response:
    """Browsers get the sign-in page, and programs the challenge of basic authentication."""
    if _is_browser() and not request.authorization:
        if not _is_reading():
            flash("You were signed out, so nothing was changed.", "alert")
        return redirect(url_for("sign_in.form", next=page_behind()), 303)
    challenge = WWWAuthenticate("basic", {"realm": "cemnode", "charset": "UTF-8"})
    raise Unauthorized("Give your name and password.", www_authenticate=challenge)


def _has_form_token() -> bool:
    given = request.form.get("token", "").encode(errors="replace")
    return compare_digest(given, form_token().encode())


def _refuse_form() -> Response:
    """A browser is led to a fresh page, since reloading would only send the same form again."""
    if not _is_browser():
        abort(403, "This form is from another site, or out of date. Get its page again.")
    flash("That page was out of date, so nothing was changed. Try again.", "alert")
    return redirect(page_behind(), 303)


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
