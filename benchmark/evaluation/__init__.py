"""Control which data a method may read, select and score its model, and record the run."""
