"""The pages about the node itself: its peers and its models."""

from flask import Blueprint, render_template, request
from markdown_it import MarkdownIt
from markupsafe import Markup

from cemnode.console.context import Context
from cemnode.net.destinations import examine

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
    bundles = [
        (each.manifest, Markup(_MARKDOWN.render(each.card())))
        for each in (models.detector, models.classifier)
    ]

    @pages.route("/peers", methods=["GET", "POST"])
    def peers() -> str:
        echoed = config.destinations_named(request.form["echo"]) if request.method == "POST" else []
        return render_template(
            "peers.html",
            echoes={to.name: examine(config.node.ae_title, to) for to in echoed},
            unsent=data.catalogue.backlog().deliveries,
            refusals=data.audit.refusals(),
        )

    @pages.get("/models")
    def models_in_use() -> str:
        return render_template("models.html", bundles=bundles)

    return pages
