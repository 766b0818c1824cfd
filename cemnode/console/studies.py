"""The list of studies, and the page, pictures and buttons of one."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from werkzeug import Response as Redirect
from werkzeug.exceptions import BadRequest, Conflict, NotFound, ServiceUnavailable

from cemnode.analysis.results import ViewResult
from cemnode.console.access.users import current_user
from cemnode.console.blinding import note_view, reveal
from cemnode.console.context import PAGE_SIZE, Context, asked_page, asked_uid
from cemnode.console.drawing import marked_view
from cemnode.pipeline import tasks
from cemnode.reports.kinds import OutputKind
from cemnode.reports.render.preview import as_png
from cemnode.store.catalogue.lines import StudyDetail
from cemnode.store.disputes import CHANGED_SINCE_SHOWN
from cemnode.store.sql.tables import OutputFile, Request
from cemnode.store.states import State

MAX_DRAWINGS = 16  # requests that may wait for a worker, each with one of the server's threads
DRAWING_SECONDS = 30


def study_pages(context: Context) -> Blueprint:
    """The pages at / and /study."""
    pages = Blueprint("studies", __name__)
    data = context.data
    workers = context.pipeline.workers
    drawings = threading.BoundedSemaphore(MAX_DRAWINGS)

    def captures(uid: str) -> list[OutputFile]:
        return [row for row in data.catalogue.latest_outputs(uid) if row.kind == OutputKind.HEATMAP]

    def drawn(submit: Callable[[], Future[bytes]]) -> Response:
        """A picture from a worker, since this process must not decode a sender's pixels."""
        busy = ServiceUnavailable("The node is too busy to draw this picture.", retry_after=10)
        if not drawings.acquire(blocking=False):
            raise busy
        try:
            future = submit()
            return Response(future.result(DRAWING_SECONDS), mimetype="image/png")
        except TimeoutError:
            future.cancel()
            raise busy from None
        finally:
            drawings.release()

    @pages.get("/")
    def listing() -> str:
        words = request.args.get("q", "")
        state = request.args.get("state", type=State)
        page = asked_page()
        lines = data.catalogue.search(words, state, PAGE_SIZE + 1, (page - 1) * PAGE_SIZE)
        has_exams = context.config.evaluation and page == 1 and not state
        exams = data.exams.without_study(words, PAGE_SIZE) if has_exams else []
        if lines or exams:
            note_view("the list of studies")
        shown = {"lines": lines[:PAGE_SIZE], "has_more": len(lines) > PAGE_SIZE, "page": page}
        shown["exams"] = exams
        return render_template("studies.html", words=words, state=state, states=State, **shown)

    @pages.get("/study")
    def detail() -> str:
        study = data.catalogue.detail(asked_uid())
        if study.result or study.version:
            reveal([study.uid])
        else:
            note_view("the study's page", study.uid)
        opened = data.exams.open(study.uid) if context.config.evaluation else None
        return render_template(
            "study.html",
            study=study,
            captures=captures(study.uid) if study.version else [],
            views=_drawable_views(study),
            has_crops=opened and opened.views,
        )

    @pages.get("/picture/<capture_uid>")
    def picture(capture_uid: str) -> Response:
        for row in captures(asked_uid()):
            if row.sop_instance_uid == capture_uid and data.outbox.spool.is_intact(row.stored):
                reveal([asked_uid()])
                content = data.outbox.spool.path(row.file).read_bytes()
                return Response(as_png(content), mimetype="image/png")
        raise NotFound

    @pages.get("/view/<int:number>")
    def picture_of_view(number: int) -> Response:
        study = data.catalogue.detail(asked_uid())
        for view in _drawable_views(study)[number : number + 1]:
            for row in data.images.copies_of(view.recombined_uid):
                if data.images.spool.is_intact(row.stored):
                    reveal([study.uid])
                    path = data.images.spool.path(row.file)
                    return drawn(partial(workers.submit, marked_view, path, view))
        raise NotFound

    @pages.get("/copy/<copy_id>")
    def picture_of_copy(copy_id: str) -> Response:
        for row in data.images.copies_of(asked_uid()):
            if row.public_id == copy_id:
                path = data.images.spool.path(row.file)
                return drawn(partial(workers.submit, tasks.thumbnail, path))
        raise NotFound

    @pages.get("/study/confirm")
    def confirm() -> str:
        study = data.catalogue.detail(asked_uid())
        note_view("the study's page", study.uid)
        if "keep" not in request.args:
            return render_template("confirm_withdrawal.html", study=study)
        if study.shown != request.args["shown"]:
            raise Conflict(CHANGED_SINCE_SHOWN)
        keep = _copy_number(request.args["keep"])
        return render_template("confirm_choice.html", study=study, keep=keep)

    @pages.post("/study")
    def act() -> Redirect:
        uid = asked_uid()
        verb, _, argument = request.form["action"].partition(" ")
        if verb in ("withdraw", "keep") and "confirmed" not in request.form:
            choice = {"keep": argument, "shown": request.form["shown"]} if verb == "keep" else {}
            return redirect(url_for(".confirm", uid=uid, **choice), 303)  # type: ignore[arg-type]
        flash(_act(context, uid, verb, argument.replace("\0", "")))
        return redirect(url_for(".detail", uid=uid), 303)

    return pages


def _act(context: Context, uid: str, verb: str, argument: str) -> str:
    """Do what a button says. Returns the words that acknowledge it."""
    data = context.data
    by = current_user().signature
    match verb, argument:
        case "analyse", "now" | "again":
            data.studies.request(uid, Request(argument), by)
            return "Queued for analysis."
        case "resend", name:
            if count := data.outbox.resend(uid, context.config, name, by):
                return f"Queued for sending again. Objects: {count}."
            return "Some of its files are damaged, so a new version is issued."
        case "exclude", image:
            data.disputes.exclude(uid, [image], by)
            return "Excluded the image, and queued the study for analysis."
        case "include", image:
            data.disputes.exclude(uid, [image], by, undo=True)
            return "Included the image, and queued the study for analysis."
        case "withdraw", _:
            data.studies.request(uid, Request.WITHDRAW, by)
            return "Stopped what was unsent, and queued a withdrawal."
        case "keep", number:
            data.disputes.resolve(uid, _copy_number(number), by, request.form["shown"])
            return "Deleted the other copies, and queued the study for analysis."
    raise BadRequest


def _drawable_views(study: StudyDetail) -> list[ViewResult]:
    """The analysed views, unless the stored images may no longer be those of the result."""
    if not study.result or study.withdrawal or study.state in (State.WAITING, State.HELD):
        return []
    return list(study.result.views)


def _copy_number(number: str) -> int:
    if not (number.isascii() and number.isdigit() and len(number) < 9 and int(number)):
        raise BadRequest
    return int(number)
