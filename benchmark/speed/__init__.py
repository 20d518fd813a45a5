"""`make speed`: compare the run time of geoshift with conventional implementations."""
