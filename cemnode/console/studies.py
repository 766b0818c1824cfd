"""The list of studies, and the page and buttons of one."""

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from werkzeug import Response as Redirect
from werkzeug.exceptions import NotFound

from cemnode.config import Config
from cemnode.reports.kinds import OutputKind
from cemnode.reports.render.preview import as_png
from cemnode.store.data_folder import Store
from cemnode.store.states import State
from cemnode.store.tables import OutputFile, Request

PAGE_SIZE = 50
MAX_PAGE = 1_000_000


def study_pages(config: Config, data: Store) -> Blueprint:
    pages = Blueprint("studies", __name__)

    def captures(uid: str) -> list[OutputFile]:
        return [row for row in data.catalogue.latest_outputs(uid) if row.kind == OutputKind.HEATMAP]

    @pages.get("/")
    def listing() -> str:
        words, state = request.args.get("q", ""), request.args.get("state", type=State)
        page = min(max(request.args.get("page", 1, int), 1), MAX_PAGE)
        lines = data.catalogue.search(words, state, PAGE_SIZE + 1, (page - 1) * PAGE_SIZE)
        shown = {"lines": lines[:PAGE_SIZE], "has_more": len(lines) > PAGE_SIZE, "page": page}
        return render_template("studies.html", words=words, state=state, states=State, **shown)

    @pages.get("/study")
    def story() -> str:
        uid = _uid()
        return render_template(
            "study.html", study=data.catalogue.story(uid), captures=captures(uid)
        )

    @pages.get("/picture/<capture_uid>")
    def picture(capture_uid: str) -> Response:
        for row in captures(_uid()):
            if row.sop_instance_uid == capture_uid:
                content = data.outbox.spool.path(row.file).read_bytes()
                return Response(as_png(content), mimetype="image/png")
        raise NotFound

    @pages.post("/study")
    def act() -> Redirect:
        uid, by = _uid(), f"the console at {request.remote_addr}"
        match request.form["action"].partition(" "):
            case ("analyse", _, "now" | "again" as when):
                data.studies.request(uid, Request(when), by)
            case ("keep", _, "earlier" | "later" as which):
                data.images.resolve(uid, which == "later", by)
            case ("resend", _, name):
                data.outbox.resend(uid, config, name, by)
            case _:
                abort(400)
        return redirect(url_for(".story", uid=uid), 303)

    return pages


def _uid() -> str:
    return request.args["uid"].replace("\0", "")  # PostgreSQL takes no NUL
