"""What lives on disk: published versions, audiences and recordings."""
