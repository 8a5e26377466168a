"""Background work: what is due, the durable jobs that do it, and the processes that take those."""
