"""From a file to typed Parquet and a profile (`ingest`), or to a model's inputs (`conform`, `values`).

`formats` reduces every format to batches of `cells`. `survey` counts what they could be, `decide` settles each
column's type and spelling, and `convert` applies them. `numerals`, `dates` and `words` hold the rules for one cell.
"""
