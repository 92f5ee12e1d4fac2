"""The additive model: z = intercept + a curve for each input + a surface for each of a few pairs of inputs.

Each of these effects is a table of values at knots, joined by straight lines, so the model is linear in those values.
An effect is a sum of components. The coefficients of one component share a normal prior, which is a ridge penalty.

    grids, axes         where the knots go, and where a row falls among them
    rows                the rows of a fit, and the loss's derivatives and dispersion there
    components, priors  the groups of coefficients, and those that each effect starts from
    copies, groups      rows that are not independent evidence
    gram, descent       the best coefficients for given penalties
    reml                the best penalties for given components
    screening, search   which components to have, by their `evidence`
    fit                 all of that on a sample, and then the coefficients from all rows, by way of `passes`
    centring, monotone  from coefficients to the tables that users read
    bands, reach        their standard errors, and how far a straight curve goes on
    lookup              from tables to predictions
"""
