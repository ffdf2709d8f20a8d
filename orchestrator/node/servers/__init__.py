"""Starting, proving, observing and stopping servers."""
