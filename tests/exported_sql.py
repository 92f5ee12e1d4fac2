"""Runs a model's exported SQL in a real database."""

import numpy as np


class SqlDatabase:
    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.connection = connection

    def create(self, table, types, rows):
        """`types` has the SQL type of each column that is taken from `rows`."""
        columns = ", ".join(f"{_quoted(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"CREATE TABLE {_quoted(table)} ({columns})")
        marks = ", ".join(["?" if self.dialect == "sqlite" else "%s"] * len(types))
        values = [[row[name] for name in types] for row in rows]
        self.connection.cursor().executemany(f"INSERT INTO {_quoted(table)} VALUES ({marks})", values)

    def score(self, service, model, table="input"):
        """Returns a cursor."""
        query = {"format": "sql", "dialect": self.dialect, "table": table}
        return self.connection.execute(
            service.http.get(f"/models/{model}/export", params=query).raise_for_status().text
        )

    def run_export(self, service, model, types, rows, table="input"):
        self.create(table, types, rows)
        return self.score(service, model, table).fetchall()


def assert_equals_prediction(result, reply):
    if "probabilities" in reply:
        assert [row[0] for row in result] == reply["predictions"]
        np.testing.assert_allclose([row[1:] for row in result], reply["probabilities"], rtol=0, atol=1e-9)
    else:
        columns = [reply[field] for field in ("predictions", "back_transformed") if reply.get(field)]
        np.testing.assert_allclose(result, np.transpose(columns), rtol=0, atol=1e-9)


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'
