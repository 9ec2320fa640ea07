"""From a Select to checked Arrow batches: connections, snapshots, worker threads and type conversion."""
