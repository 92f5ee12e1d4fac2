"""How to write here what other languages, and R above all, write in another way."""

FOR_SIGNS = {
    "=": "Compare with ==. Arguments have no names",
    "**": "Write a power with ^",
    "&": "Write `and`",
    "|": "Write `or`",
    "!": "Write `not`",
    "%in%": "Write x in ('a', 'b')",
    '"': "Put text in single quotes, and a column's name in backticks",
    "'": "This quote is not closed",
    "`": "This backtick is not closed",
    "$": "Name a column without its table",
    ":": "A product with `:` is only for a whole entry of `features`. Multiply with *",
}

_CURVES = "For a fitted curve, set `model` to 'additive'"
_OF_ALL_ROWS = "An expression sees one row at a time, so write such a figure as a number, as in I((x - 40) / 12)"
_LABELS = "Write factor(x), and choose its reference level with `preprocess.reference`"
_OTHER_BASE = "For another base, divide, as in I(log(x) / log(2))"

FOR_FUNCTIONS = {
    "poly": "List the powers, as in x + I(x^2), which predict the same",
    "cbind": "For successes and failures, model s / (s + f) with the loss 'binomial' and the `weight` s + f",
    "interaction": "Write a:b",
    "log2": _OTHER_BASE,
    "offset": "In a formula, add offset() as a term of its own. Otherwise use the field `offset`",
    **dict.fromkeys(("words", "fixed", "random"), "It can only be a whole entry of `features`"),
    **dict.fromkeys(("s", "te", "ns", "bs", "rcs", "lo"), _CURVES),
    **dict.fromkeys(("scale", "mean", "median", "sd", "sum", "quantile"), _OF_ALL_ROWS),
    **dict.fromkeys(("relevel", "ordered", "as.ordered", "as.character"), _LABELS),
    **dict.fromkeys(("as.numeric", "as.integer"), "For a condition as a number, write if(condition, 1, 0)"),
}
"""For functions that do not exist."""

FOR_ARGUMENTS = {
    "log": _OTHER_BASE,
    "C": _LABELS,
    "cut": "List the inner edges alone, as in cut(age, 18, 65)",
    "min": _OF_ALL_ROWS,
    "max": _OF_ALL_ROWS,
}
"""For functions that R gives other arguments."""
