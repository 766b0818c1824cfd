"""The pages about the node itself: its peers and its models."""

import time

from flask import Blueprint, redirect, render_template, request, url_for
from markdown_it import MarkdownIt
from markupsafe import Markup
from werkzeug import Response

from cemnode.console.context import Context
from cemnode.console.echoes import Echoes

ECHO_SECONDS = 1

# A card is a researcher's text, and the console links to no other host.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image"])
_MARKDOWN.add_render_rule("link_open", lambda *_: "")
_MARKDOWN.add_render_rule("link_close", lambda *_: "")


def site_pages(context: Context) -> Blueprint:
    """The pages under /peers and /models."""
    pages = Blueprint("site", __name__)
    config = context.config
    data = context.data
    models = context.pipeline.models
    echoes = Echoes(config.node.ae_title)
    bundles = [
        (each.manifest, Markup(_MARKDOWN.render(each.card())))
        for each in (models.detector, models.classifier)
    ]

    @pages.get("/peers")
    def peers() -> str:
        return render_template(
            "peers.html",
            echoes=echoes.latest(),
            unsent=data.catalogue.backlog().deliveries,
            refusals=data.audit.refusals(),
        )

    @pages.post("/peers")
    def echo() -> Response:
        for started in [echoes.start(to) for to in config.destinations_named(request.form["echo"])]:
            # Most answer at once, and then the next page has the answer.
            started.done.wait(started.started_at + ECHO_SECONDS - time.time())
        return redirect(url_for(".peers"), 303)

    @pages.get("/models")
    def models_in_use() -> str:
        return render_template("models.html", bundles=bundles)

    return pages
