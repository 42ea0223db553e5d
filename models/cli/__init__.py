"""The `emlopt` command."""
