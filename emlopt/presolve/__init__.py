"""The `Problem` that the methods solve, and each step that simplifies it."""
