"""From a dataset to a table: resumable runs, evaluation, transfer and the report."""
