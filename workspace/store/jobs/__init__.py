"""Job queues: a job is a record, and a claim is a lease on that record."""
