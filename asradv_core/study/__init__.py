"""From a dataset to a run folder: planning, workers, evaluation and transfer."""
