"""Map a user's imagery: train on a labeled source scene and predict a target scene."""
