"""Fits with an effect for each level of some labels, however many levels they have.

With X the ordinary columns and Z the levels' indicators, a fit minimises

    sum of w loss(y, offset + X b + Z u)  +  sum over terms of strength |u|² / 2  +  the penalty on b

A fixed term's strength is 0. A random term's is the dispersion over its variance, which REML estimates.
Memory grows with rows plus levels: Z'WZ is sparse, and nothing is factorised but a matrix of X's size.

There are K scores for each row, P ordinary columns and L levels. As one vector, b is by score and then column, and u
by level and then score.
"""
