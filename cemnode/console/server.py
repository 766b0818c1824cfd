"""Assemble the console and serve it."""

import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, render_template, request
from prometheus_client import CollectorRegistry
from sqlalchemy.exc import OperationalError
from waitress import create_server, wasyncore
from werkzeug import Response
from werkzeug.exceptions import Conflict, HTTPException, NotFound, ServiceUnavailable
from werkzeug.local import LocalProxy

from cemnode import __version__
from cemnode.analysis.results import NOTICE
from cemnode.config import Config, ConsoleSettings
from cemnode.console.access.cookies import form_token, set_up_cookies
from cemnode.console.access.passwords import Passwords
from cemnode.console.access.sign_in import Sessions, account_pages, sign_in_pages
from cemnode.console.blinding import AUDIT
from cemnode.console.context import Access, Context, Section
from cemnode.console.guard import Guard, page_behind
from cemnode.console.monitoring import monitoring, why_not_ready
from cemnode.console.sections import SECTIONS
from cemnode.errors import CemnodeError, UnknownStudy
from cemnode.pipeline.study import Pipeline
from cemnode.reports import wording
from cemnode.store.catalogue.lines import moment
from cemnode.store.data_folder import Store

MAX_REQUEST_BYTES = 16_000
STATIC_SECONDS = 86_400
MAX_CONNECTIONS = 400  # each browser keeps up to six
THREADS = 64  # more than can wait for passwords and pictures together, so /health always has one

log = logging.getLogger(__name__)


@contextmanager
def run_console(
    config: Config, data: Store, pipeline: Pipeline, registry: CollectorRegistry
) -> Iterator[str]:
    """Serve until the context ends. Yields the console's URL."""
    settings = config.console
    sockets: dict[int, Any] = {}
    assert settings
    app = application(Context(config, data, pipeline, registry), settings)
    address = f"{settings.host}:{settings.port}"
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
    try:
        server: Any = create_server(app, sockets, **_server_options(settings))
    except (OSError, ValueError) as error:
        raise CemnodeError(f"the console cannot listen on {address}: {error}") from error
    stopping = threading.Event()

    def serve() -> None:
        while not stopping.is_set():
            wasyncore.loop(timeout=0.2, use_poll=True, map=sockets, count=1)

    thread = threading.Thread(target=serve, name="console")
    thread.start()
    url = settings.url(getattr(server, "effective_port", None))
    log.info("the console is at %s", url)
    try:
        yield url
    finally:
        stopping.set()
        thread.join()
        server.task_dispatcher.shutdown(timeout=2)
        wasyncore.close_all(sockets)


def _server_options(settings: ConsoleSettings) -> dict[str, Any]:
    options = {
        "host": settings.host,
        "port": settings.port,
        "threads": THREADS,
        "connection_limit": MAX_CONNECTIONS,
        "max_request_body_size": MAX_REQUEST_BYTES,
        "max_request_header_size": MAX_REQUEST_BYTES,
        "asyncore_use_poll": True,
    }
    if settings.trusted_proxy:
        options["trusted_proxy"] = str(settings.trusted_proxy)
        options["trusted_proxy_headers"] = "x-forwarded-for x-forwarded-proto"
    return options


def application(context: Context, settings: ConsoleSettings) -> Flask:
    """The console with all its pages, behind the guard."""
    config = context.config
    data = context.data
    app = Flask(__name__)
    _cache_static_files(app)
    app.extensions[AUDIT] = data.audit
    set_up_cookies(app, settings, data.accounts.secret)
    sessions = Sessions(settings, data.accounts, Passwords(settings, data))
    sections = [each for each in SECTIONS if config.evaluation or not each.needs_evaluation]
    sections.append(Section(lambda _: sign_in_pages(sessions), Access.ANYONE))
    sections.append(Section(lambda _: account_pages(sessions), Access.READER))
    access = {}
    for section in sections:
        pages = section.pages(context)
        app.register_blueprint(pages)
        access[pages.name] = section.access
    app.register_blueprint(monitoring(config, data, context.registry))
    Guard(app, sessions, data.audit, access)

    app.jinja_env.filters.update(clock=_clock, day=_day, person=_person)
    app.jinja_env.globals.update(
        settings=config,
        notice=NOTICE,
        version=__version__,
        wording=wording,
        sections=sections,
        Access=Access,
        form_token=LocalProxy(form_token),
        why_not_ready=partial(why_not_ready, config, data),
    )
    for kind in (CemnodeError, HTTPException, OperationalError):
        app.register_error_handler(kind, _explain)
    return app


def _cache_static_files(app: Flask) -> None:
    """Let browsers keep styles and scripts, at addresses that change whenever one of them does."""
    files = sorted(Path(app.root_path, "static").iterdir())
    edition = zlib.crc32(b"".join(file.read_bytes() for file in files))
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = STATIC_SECONDS

    @app.url_defaults
    def name_edition(endpoint: str, values: dict[str, Any]) -> None:
        if endpoint == "static":
            values["edition"] = edition


def _explain(error: Exception) -> Response:
    if isinstance(error, OperationalError):
        error = ServiceUnavailable("The database does not answer.")
    elif not isinstance(error, HTTPException):
        error = (NotFound if isinstance(error, UnknownStudy) else Conflict)(str(error))
    back = page_behind() if request.method == "POST" else None
    page = render_template("error.html", error=error, back=back)
    return Response(page, error.code, error.get_headers())


def _clock(when: datetime | float) -> str:
    return f"{when if isinstance(when, datetime) else moment(when):%Y-%m-%d %H:%M:%S}"


def _day(stated: date | str) -> str:
    """A date as pages show it. A DICOM value that is no date stays as it came."""
    with suppress(ValueError):
        return date.fromisoformat(str(stated).replace(".", "")).isoformat()
    return str(stated)


def _person(name: str) -> str:
    """A DICOM person's name in each of its scripts, with spaces between its parts."""
    groups = [" ".join(group.replace("^", " ").split()) for group in name.split("=")]
    return "=".join(filter(None, groups))
