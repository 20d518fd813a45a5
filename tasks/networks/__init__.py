"""Encoders, decoders, detection layers and the classifiers of frozen tracks."""
