"""What can be said of a fit once it is made: covariances, tests, likelihoods and separation."""
