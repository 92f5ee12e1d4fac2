"""The web console: one page of templates, which the scripts in `static/` fill from the public API."""
