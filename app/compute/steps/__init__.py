"""An additive model in steps: where their `edges` go, and the `numbering` by which its tables are read."""
