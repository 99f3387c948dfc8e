"""Parts of widgets. Each reads the session and asks its document for edits."""
