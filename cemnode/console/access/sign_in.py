"""Sign in and out, and change one's password."""

import re
from dataclasses import dataclass

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from werkzeug import Response
from werkzeug.exceptions import Forbidden, TooManyRequests

from cemnode.config import ConsoleSettings
from cemnode.console.access.passwords import Passwords
from cemnode.console.access.users import User, current_user
from cemnode.errors import CemnodeError
from cemnode.store.accounts import Accounts

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # browsers take // and /\ for another host


@dataclass(frozen=True)
class Sessions:
    """The sessions of browsers. The cookie holds a token, and the database says whose it is."""

    settings: ConsoleSettings
    accounts: Accounts
    passwords: Passwords

    def user(self, is_use: bool) -> User | None:
        """Who is signed in. Unless the request `is_use`, the session's idle time runs on."""
        if not (token := session.get("token")):
            return None
        idle_seconds = self.settings.idle_minutes * 60
        name = self.accounts.signed_in(token, idle_seconds, self._lifetime_seconds, is_use)
        return self.passwords.user_named(name) if name else None

    def begin(self, user: User) -> None:
        """Sign this browser in, with a new token."""
        session.clear()
        session["token"] = self.accounts.sign_in(user.name, user.signature, self._lifetime_seconds)

    def end(self, user: User) -> None:
        """Sign this browser out."""
        self.accounts.sign_out(session.get("token", ""), user.signature)
        session.clear()

    @property
    def _lifetime_seconds(self) -> float:
        return self.settings.session_hours * 3600


def own_path(path: str) -> str:
    """`path` if it is safe to redirect to, and otherwise the first page."""
    return path if _OWN_PATH.fullmatch(path) else "/"


def sign_in_pages(sessions: Sessions) -> Blueprint:
    """The page that needs no user."""
    pages = Blueprint("sign_in", __name__)

    @pages.get("/sign-in")
    def form(problem: str | None = None) -> str:
        return render_template("sign_in.html", problem=problem)

    @pages.post("/sign-in")
    def submit() -> Response | tuple[str, int]:
        try:
            user = sessions.passwords.check(request.form["name"], request.form["password"])
        except TooManyRequests as error:
            return form(error.description), 429
        if not user:
            return form("The name or the password is wrong."), 403
        sessions.begin(user)
        return redirect(own_path(request.args.get("next", "")), 303)

    return pages


def account_pages(sessions: Sessions) -> Blueprint:
    """The pages of each user's own account."""
    pages = Blueprint("account", __name__)

    @pages.get("/account")
    def overview(problem: str | None = None) -> str:
        return render_template("account.html", problem=problem)

    @pages.post("/account")
    def change_password() -> Response | tuple[str, int]:
        user = current_user()
        if user.is_configured:
            raise Forbidden("This password is set under [console] in the configuration.")
        if not sessions.passwords.check(user.name, request.form["old"]):
            return overview("The present password is wrong."), 403
        if request.form["new"] != request.form["again"]:
            return overview("The two new passwords differ."), 400
        try:
            sessions.accounts.set_password(user.name, request.form["new"], user.signature)
        except CemnodeError as error:
            return overview(f"Nothing was changed: {error}."), 400
        sessions.begin(user)
        flash("Your password is changed, and your other browsers are signed out.")
        return redirect(url_for(".overview"), 303)

    @pages.post("/sign-out")
    def sign_out() -> Response:
        sessions.end(current_user())
        flash("You are signed out.")
        return redirect(url_for("sign_in.form"), 303)

    return pages
