"""The expression language. It is parsed, never given to Python.

`parser` makes a `tree`, whose kinds `checking` holds to the `operators`. `evaluation` computes it with NumPy, and
`formula` expands R's notation to fields that hold expressions. The SQL form is in `scoring/sql/expressions.py`.
"""
