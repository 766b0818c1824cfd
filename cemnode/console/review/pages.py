"""The worklist and an exam's two steps for readers, and all readings of an exam for admins."""

from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, send_file, url_for
from werkzeug import Response
from werkzeug.exceptions import NotFound

from cemnode.analysis.results import BPE_LEVELS
from cemnode.console.access.users import current_user
from cemnode.console.blinding import is_blind_to, note_view, reveal
from cemnode.console.context import PAGE_SIZE, Context, asked_page, asked_uid
from cemnode.console.review import forms
from cemnode.console.review.hanging import hang
from cemnode.evaluation.exams import BIRADS, SIDES
from cemnode.store.evaluation.exams import OpenExam
from cemnode.store.evaluation.reviews import ExamChanged
from cemnode.store.evaluation.worklist import Worklist
from cemnode.study.roles import Role


def review_pages(context: Context) -> Blueprint:
    """The pages under /review. Whatever the user's role, only `exam` ever sends a result."""
    pages = Blueprint("review", __name__, url_prefix="/review")
    data = context.data
    settings = context.config.evaluation
    assert settings

    def own_worklist() -> Worklist:
        return Worklist(data.database, current_user().name, settings.readers_per_exam)

    def to_exam_after(uid: str) -> Response:
        if following := own_worklist().next_after(uid):
            return redirect(url_for(".exam", uid=following), 303)
        flash("No later exam is open.")
        return redirect(url_for(".worklist"), 303)

    @pages.get("")
    def worklist() -> str:
        words = request.args.get("q", "")
        finished = request.args.get("show") == "finished"
        page = asked_page()
        lines, total = own_worklist().page(finished, words, PAGE_SIZE, (page - 1) * PAGE_SIZE)
        if lines:
            note_view("the worklist")
        asked = {"words": words, "finished": finished, "page": page}
        has_more = page * PAGE_SIZE < total
        return render_template(
            "review/worklist.html", lines=lines, total=total, has_more=has_more, **asked
        )

    @pages.get("/next")
    def skip() -> Response:
        return to_exam_after(asked_uid())

    @pages.get("/exam")
    def exam() -> str:
        opened = _opened(context)
        uid = opened.exam.study_uid
        own = [review for review in opened.exam.reviews if review.reader == current_user().name]
        if not own:
            note_view("the exam's images", uid)
            return render_template(
                "review/grade.html",
                **_without_result(opened),
                pairs=hang(opened.views),
                sides=[side for side in SIDES if any(view.side == side for view in opened.views)],
                categories=BIRADS,
                is_blind=is_blind_to(uid),
            )
        reveal([uid])
        return render_template(
            "review/judge.html",
            **_with_result(opened),
            review=own[0],
            drawn=forms.drawn_fields(own[0].missed, opened.views),
        )

    @pages.get("/picture/<int:number>/<role>")
    def picture(number: int, role: str) -> Response:
        opened = _opened(context)
        for view in opened.views[number : number + 1]:
            if role in view.roles and request.args["pictures"] == opened.pictures:
                note_view("the exam's images", opened.exam.study_uid)
                path = opened.crops.get((view.label, Role(role)))
                if path and path.exists():
                    return send_file(path.absolute(), "image/png", etag=False, max_age=0)
        raise NotFound

    @pages.post("/grades")
    def grade() -> Response:
        uid = asked_uid()
        user = current_user()
        grades = forms.grades_in(request.form)
        pictures = request.form["pictures"]
        data.reviews.grade(uid, user.name, pictures, grades, is_blind_to(uid), user.signature)
        return redirect(url_for(".exam", uid=uid), 303)

    @pages.post("/lesions")
    def finish() -> Response:
        opened = _opened(context)
        uid = opened.exam.study_uid
        user = current_user()
        accepted = forms.verdicts_in(request.form, opened)
        missed = forms.drawn_in(request.form, opened.views)
        data.reviews.finish(uid, user.name, request.form["marks"], accepted, missed, user.signature)
        flash("Your review of the previous exam is stored.")
        return to_exam_after(uid)

    @pages.errorhandler(ExamChanged)
    def look_again(error: ExamChanged) -> Response:
        flash(f"Nothing was stored: {error}.", "alert")
        return redirect(url_for(".exam", uid=asked_uid()), 303)

    return pages


def readings_pages(context: Context) -> Blueprint:
    """The page that shows an exam with its result and every reader's opinion."""
    pages = Blueprint("readings", __name__)

    @pages.get("/readings")
    def exam() -> str:
        opened = _opened(context)
        reveal([opened.exam.study_uid])
        reviews = [(r, forms.drawn_fields(r.missed, opened.views)) for r in opened.exam.reviews]
        return render_template("review/readings.html", **_with_result(opened), reviews=reviews)

    return pages


def _opened(context: Context) -> OpenExam:
    opened = context.data.exams.open(asked_uid())
    if not (opened and opened.views):
        raise NotFound("This exam has no images to review: not yet, or not any more.")
    return opened


def _without_result(opened: OpenExam) -> dict[str, Any]:
    """Picked one by one, so that no template can show a blind reader more."""
    exam = opened.exam
    return {
        "uid": exam.study_uid,
        "patient_id": exam.patient_id,
        "accession": exam.accession,
        "study_day": exam.day,
        "age": exam.age,
        "pictures": opened.pictures,
        "levels": BPE_LEVELS,
    }


def _with_result(opened: OpenExam) -> dict[str, Any]:
    pairs = hang(opened.views, opened.result)
    return _without_result(opened) | {
        "result": opened.result,
        "marks": opened.marks,
        "pairs": pairs,
    }
