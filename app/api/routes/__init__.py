"""One module per resource. The app serves the `router` of every module here."""
