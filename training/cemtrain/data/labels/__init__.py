"""Gather what sheets and drawings say of the views of a site's archive."""
