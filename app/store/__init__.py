"""SQL tables, migrations and files."""
