"""The figures, their plots, the shadows' disagreements, and drift."""

from collections.abc import Mapping
from datetime import date
from functools import partial
from typing import Any

from flask import Blueprint, Response, abort, render_template, request, url_for

from cemnode.console.blinding import reveal
from cemnode.console.context import Context
from cemnode.console.figures.watch import DriftWatch
from cemnode.evaluation.drift.alerts import ALERT_DAYS
from cemnode.evaluation.drift.plots import drift_plots
from cemnode.evaluation.drift.shifts import LEAST_EXAMS
from cemnode.evaluation.figures import tables
from cemnode.evaluation.figures.cohort import Cohort, Grouping, Selection
from cemnode.evaluation.figures.plots import plots
from cemnode.evaluation.figures.report import report
from cemnode.evaluation.figures.shadows import comparisons
from cemnode.evaluation.pseudonyms import Secrets
from cemnode.store.evaluation.exams import without_collection

PAGE_SIZE = 50
BANNER_PATIENCE = 0.15  # seconds
_SELECTING = ("from", "to", "by", "group", "detector", "bpe")


def figure_pages(context: Context) -> Blueprint:
    """The pages under /figures and /drift. It also gives Prometheus the drift alerts."""
    pages = Blueprint("figures", __name__)
    load = partial(context.data.exams.load, context.config.require_evaluation())
    watch = DriftWatch(load)
    context.registry.register(watch)

    def chosen_cohort() -> Cohort:
        selection = _selection(request.args)
        cohort = Cohort(load(), Secrets.of_node(context.data.exams.secret_file), selection)
        if cohort.selected.sum() == 1:  # its figures are its result
            reveal([cohort.exams[int(cohort.selected.argmax())].study_uid])
        return cohort

    @pages.app_context_processor
    def banner() -> dict[str, Any]:
        def alerts() -> list[tuple[str, str]]:
            if request.endpoint == "figures.drift" or not (kinds := watch.alerts(BANNER_PATIENCE)):
                return []
            return [(f"Drift alerts: {kinds.total()}. See what changed.", url_for("figures.drift"))]

        return {"alerts": alerts}

    @pages.get("/figures")
    @without_collection()
    def overview() -> str:
        cohort = chosen_cohort()
        figures = report(cohort)
        watch.alerts(BANNER_PATIENCE, cohort.exams)
        return render_template(
            "figures/overview.html",
            report=figures,
            plots=plots(figures),
            tables=tables,
            query=_query(),
        )

    @pages.get("/figures/<name>.svg")
    @without_collection()
    def plot(name: str) -> Response:
        return _download(plots(report(chosen_cohort())), name)

    @pages.get("/figures/shadows/<name>")
    @without_collection()
    def disagreements(name: str) -> str:
        comparison = comparisons(chosen_cohort()).get(name) or abort(404)
        start = max(0, request.args.get("start", 0, type=int))
        listed = comparison.disagreements(start, start + PAGE_SIZE)
        has_more = comparison.disagreements(start + PAGE_SIZE, start + PAGE_SIZE + 1)
        reveal({line["study_uid"] for line in listed})
        return render_template(
            "figures/disagreements.html",
            name=name,
            table=tables.disagreements(listed),
            following=start + PAGE_SIZE if has_more else None,
            query=_query(),
        )

    @pages.get("/drift")
    @without_collection()
    def drift() -> str:
        found = watch.look()
        return render_template(
            "figures/drift.html",
            found=found.as_json(),
            plots=drift_plots(found),
            alert_days=ALERT_DAYS,
            least_exams=LEAST_EXAMS,
        )

    @pages.get("/drift/<name>.svg")
    def drift_plot(name: str) -> Response:
        return _download(drift_plots(watch.look()), name)

    return pages


def _selection(query: Mapping[str, str]) -> Selection:
    try:
        days = [
            date.fromisoformat(query[key]) if query.get(key) else None for key in ("from", "to")
        ]
        group = (Grouping(query["by"]), query.get("group", "")) if query.get("by") else None
    except ValueError:
        abort(400, "Dates are written like 2025-01-31, and subgroups are chosen by their links.")
    return Selection(days[0], days[1], group, query.get("detector", ""), query.get("bpe", ""))


def _query() -> dict[str, str]:
    """The part of the address that links must keep, for the same exams and models."""
    return {key: request.args[key] for key in _SELECTING if request.args.get(key)}


def _download(drawn: Mapping[str, str], name: str) -> Response:
    response = Response(drawn.get(name) or abort(404), mimetype="image/svg+xml")
    response.headers.set("Content-Disposition", "attachment", filename=f"{name}.svg")
    return response
