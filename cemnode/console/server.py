"""Assemble the console and serve it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from flask import Flask, render_template
from prometheus_client import CollectorRegistry
from sqlalchemy.exc import OperationalError
from waitress import create_server, wasyncore
from werkzeug import Response
from werkzeug.exceptions import Conflict, HTTPException, NotFound, ServiceUnavailable

from cemnode import __version__
from cemnode.analysis.results import NOTICE
from cemnode.config import Config
from cemnode.console.context import Context
from cemnode.console.guard import Guard
from cemnode.console.monitoring import monitoring, why_not_ready
from cemnode.console.sections import SECTIONS
from cemnode.errors import CemnodeError, UnknownStudy
from cemnode.pipeline.study import Pipeline
from cemnode.reports import wording
from cemnode.store.catalogue.detail import moment
from cemnode.store.data_folder import Store

MAX_REQUEST_BYTES = 16_000

log = logging.getLogger(__name__)


@contextmanager
def run_console(
    config: Config, data: Store, pipeline: Pipeline, registry: CollectorRegistry
) -> Iterator[str]:
    """Serve until the context ends. Yields the console's URL."""
    settings = config.console
    sockets: dict[int, Any] = {}
    assert settings
    limits = {
        "max_request_body_size": MAX_REQUEST_BYTES,
        "max_request_header_size": MAX_REQUEST_BYTES,
    }
    app = _application(config, data, pipeline, registry)
    address = f"{settings.host}:{settings.port}"
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
    try:
        server: Any = create_server(
            app, sockets, host=settings.host, port=settings.port, asyncore_use_poll=True, **limits
        )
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


def _application(
    config: Config, data: Store, pipeline: Pipeline, registry: CollectorRegistry
) -> Flask:
    app = Flask(__name__)
    assert config.console
    Guard(app, config.console)
    context = Context(config, data, pipeline, registry)
    sections = [
        s for s in SECTIONS if getattr(config, "evaluation", None) or not s.needs_evaluation
    ]
    for section in sections:
        app.register_blueprint(section.pages(context))
    app.jinja_env.globals["menu"] = {k: v for each in sections for k, v in each.menu.items()}
    app.register_blueprint(monitoring(config, data, registry))
    app.jinja_env.filters["clock"] = _clock
    app.jinja_env.globals.update(
        settings=config, notice=NOTICE, version=__version__, wording=wording
    )
    app.jinja_env.globals["why_not_ready"] = lambda: why_not_ready(config, data)

    @app.errorhandler(CemnodeError)
    @app.errorhandler(HTTPException)
    @app.errorhandler(OperationalError)
    def explain(error: Exception) -> Response:
        if isinstance(error, OperationalError):
            error = ServiceUnavailable("The database does not answer.")
        elif not isinstance(error, HTTPException):
            error = (NotFound if isinstance(error, UnknownStudy) else Conflict)(str(error))
        return Response(render_template("error.html", error=error), error.code, error.get_headers())

    return app


def _clock(when: datetime | float) -> str:
    return f"{when if isinstance(when, datetime) else moment(when):%Y-%m-%d %H:%M:%S}"
