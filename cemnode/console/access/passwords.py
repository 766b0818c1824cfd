"""Check passwords, and limit guessing so that one person's guesses shut nobody else out.

Wrong passwords are counted for each name and client. The client is the browser if it has signed in
under that name before, and otherwise the address. So even behind one address a guesser stops
neither other users, nor the user whose password is being guessed at a familiar browser.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hmac import compare_digest

from flask import request
from limits import parse_many
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from werkzeug.exceptions import TooManyRequests

from cemnode.config import ConsoleSettings
from cemnode.console.access.cookies import familiar_browser, remember_browser
from cemnode.console.access.users import User
from cemnode.store.accounts import Role, name_key
from cemnode.store.audit import Action
from cemnode.store.data_folder import Store
from cemnode.store.sql.tables import hashed

GUESSES = parse_many("20 per minute; 100 per hour")
MAX_WAITING = 24  # checks from one client; the server has threads for these and for pages

log = logging.getLogger(__name__)


class Passwords:
    """Knows the configured admin and the accounts."""

    def __init__(self, settings: ConsoleSettings, data: Store) -> None:
        self._settings = settings
        self._data = data
        self._guesses = FixedWindowRateLimiter(MemoryStorage())
        self._hashing = threading.Lock()  # a hash takes 32 MB and a core
        self._counting = threading.Lock()
        self._waiting: Counter[str] = Counter()

    def user_named(self, name: str) -> User | None:
        """The user who may use the console under this name."""
        if self._is_configured(name):
            return User(self._settings.user, Role.ADMIN, is_configured=True)
        account = self._data.accounts.find(name)
        if not account or account.is_disabled:
            return None
        return User(account.name, Role(account.role))

    def check(self, name: str, password: str) -> User | None:
        """The user with this name and password. Raises `TooManyRequests` past the limits."""
        client = familiar_browser(name) or str(request.remote_addr)
        guesser = hashed(name_key(name)), client
        self._refuse_if_spent(guesser)
        with self._counting if self._is_configured(name) else self._turn_to_hash(client):
            self._refuse_if_spent(guesser)  # again, as guesses may come side by side
            is_right = self._is_right(name, password)
            if not is_right:
                for limit in GUESSES:
                    self._guesses.hit(limit, *guesser)
        user = self.user_named(name)
        if user and is_right:
            remember_browser(name)
            return user
        if user:
            detail = f"a wrong password for {user.signature}"
            self._data.audit.access([""], Action.DENIED, user.name, detail)
        else:  # what was typed may be a password
            log.warning("an unknown or disabled user tried to sign in from %s", request.remote_addr)
        return None

    def _is_configured(self, name: str) -> bool:
        return name_key(name) == name_key(self._settings.user)

    def _is_right(self, name: str, password: str) -> bool:
        if self._is_configured(name):
            expected = self._settings.password.get_secret_value()
            return compare_digest(password.encode(errors="replace"), expected.encode())
        return self._data.accounts.verify(name, password) is not None

    def _refuse_if_spent(self, guesser: tuple[str, str]) -> None:
        spent = [limit for limit in GUESSES if not self._guesses.test(limit, *guesser)]
        if spent:
            until = self._guesses.get_window_stats(spent[-1], *guesser).reset_time
            seconds = max(1, math.ceil(until - time.time()))
            advice = f"Try again in {math.ceil(seconds / 60)} min."
            raise TooManyRequests(f"Too many wrong passwords. {advice}", retry_after=seconds)

    @contextmanager
    def _turn_to_hash(self, client: str) -> Iterator[None]:
        own = Counter([client])
        with self._counting:
            if self._waiting[client] >= MAX_WAITING:
                raise TooManyRequests("Too many sign-ins at once. Try again.", retry_after=2)
            self._waiting += own
        try:
            with self._hashing:
                yield
        finally:
            with self._counting:
                self._waiting -= own
