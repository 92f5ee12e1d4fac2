"""HTTP: a router and its schemas per resource."""
