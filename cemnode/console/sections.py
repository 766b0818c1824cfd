"""The sections of the console, in the order of the menu."""

from cemnode.console.context import Access, Section
from cemnode.console.figures.pages import figure_pages
from cemnode.console.review.pages import readings_pages, review_pages
from cemnode.console.site import site_pages
from cemnode.console.studies import study_pages

SECTIONS = (
    Section(study_pages, Access.ADMIN, {"Studies": "studies.listing"}),
    Section(review_pages, Access.READER, {"Review": "review.worklist"}, needs_evaluation=True),
    Section(readings_pages, Access.ADMIN, needs_evaluation=True),
    Section(
        figure_pages,
        Access.ADMIN,
        {"Figures": "figures.overview", "Drift": "figures.drift"},
        needs_evaluation=True,
    ),
    Section(site_pages, Access.ADMIN, {"Peers": "site.peers", "Models": "site.models_in_use"}),
)
