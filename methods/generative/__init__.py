"""Methods that translate images between the styles of the source and target domains."""
