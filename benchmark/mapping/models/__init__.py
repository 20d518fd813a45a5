"""Train, distill, save and load the model that produces a map."""
