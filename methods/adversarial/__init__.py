"""Methods that align the features or the outputs of the source and target domains."""
