"""The sections of the console, in the order of the menu."""

from cemnode.console.context import Access, Section
from cemnode.console.site import site_pages
from cemnode.console.studies import study_pages

SECTIONS = (
    Section(study_pages, Access.ADMIN, {"Studies": "studies.listing"}),
    Section(site_pages, Access.ADMIN, {"Peers": "site.peers", "Models": "site.models_in_use"}),
)
