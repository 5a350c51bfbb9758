"""What the harness remembers: digests, snapshots of files, the journal, stages and blobs."""
