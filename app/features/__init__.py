"""Terms and learned transforms: typed columns in, design columns out."""
