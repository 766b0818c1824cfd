"""The list of studies, and the page and buttons of one."""

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from werkzeug import Response as Redirect
from werkzeug.exceptions import Conflict, NotFound

from cemnode.console.context import Context
from cemnode.pipeline import tasks
from cemnode.reports.kinds import OutputKind
from cemnode.reports.render.preview import as_png
from cemnode.store.disputes import CHANGED_SINCE_SHOWN
from cemnode.store.sql.tables import OutputFile, Request
from cemnode.store.states import State

PAGE_SIZE = 50
MAX_PAGE = 1_000_000


def study_pages(context: Context) -> Blueprint:
    """`workers` draw the pictures of held images, which this process must not decode."""
    pages = Blueprint("studies", __name__)
    config = context.config
    data = context.data
    workers = context.pipeline.workers

    def captures(uid: str) -> list[OutputFile]:
        return [row for row in data.catalogue.latest_outputs(uid) if row.kind == OutputKind.HEATMAP]

    @pages.get("/")
    def listing() -> str:
        words = request.args.get("q", "")
        state = request.args.get("state", type=State)
        page = min(max(request.args.get("page", 1, int), 1), MAX_PAGE)
        lines = data.catalogue.search(words, state, PAGE_SIZE + 1, (page - 1) * PAGE_SIZE)
        shown = {"lines": lines[:PAGE_SIZE], "has_more": len(lines) > PAGE_SIZE, "page": page}
        return render_template("studies.html", words=words, state=state, states=State, **shown)

    @pages.get("/study")
    def detail() -> str:
        uid = _uid()
        study = data.catalogue.detail(uid)
        return render_template("study.html", study=study, captures=captures(uid))

    @pages.get("/picture/<capture_uid>")
    def picture(capture_uid: str) -> Response:
        for row in captures(_uid()):
            if row.sop_instance_uid == capture_uid and data.outbox.spool.is_intact(row.stored):
                content = data.outbox.spool.path(row.file).read_bytes()
                return Response(as_png(content), mimetype="image/png")
        raise NotFound

    @pages.get("/copy/<copy_id>")
    def picture_of_copy(copy_id: str) -> Response:
        for row in data.images.copies_of(_uid()):
            if row.public_id == copy_id:
                drawn = workers.submit(tasks.thumbnail, data.images.spool.path(row.file))
                return Response(drawn.result(), mimetype="image/png")
        raise NotFound

    @pages.post("/study")
    def act() -> Redirect | str:
        uid = _uid()
        by = f"the console at {request.remote_addr}"
        is_confirmed = "confirmed" in request.form
        match request.form["action"].partition(" "):
            case ("analyse", _, "now" | "again" as when):
                data.studies.request(uid, Request(when), by)
            case ("resend", _, name):
                data.outbox.resend(uid, config, name, by)
            case ("exclude" | "include" as wish, _, image):
                data.disputes.exclude(uid, [image.replace("\0", "")], by, undo=wish == "include")
            case ("withdraw", _, _) if is_confirmed:
                data.studies.request(uid, Request.WITHDRAW, by)
            case ("withdraw", _, _):
                return render_template("confirm_withdrawal.html", study=data.catalogue.detail(uid))
            case ("keep", _, _) if is_confirmed:
                data.disputes.resolve(uid, _copy_number(), by, request.form["shown"])
            case ("keep", _, _):
                study = data.catalogue.detail(uid)
                if study.shown != request.form["shown"]:
                    raise Conflict(CHANGED_SINCE_SHOWN)
                return render_template("confirm_choice.html", study=study, keep=_copy_number())
            case _:
                abort(400)
        return redirect(url_for(".detail", uid=uid), 303)

    return pages


def _uid() -> str:
    return request.args["uid"].replace("\0", "")  # PostgreSQL takes no NUL


def _copy_number() -> int:
    number = request.form["action"].removeprefix("keep ")
    if not (number.isascii() and number.isdigit() and len(number) < 9 and int(number)):
        abort(400)
    return int(number)
