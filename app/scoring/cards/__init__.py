"""A model of labels and steps as a card of tables, from each of which a row takes one cell.

Under a log link the card is a rating table, and under a logit a scorecard.
"""
