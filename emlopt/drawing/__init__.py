"""The pictures that need only plain data, below all that draws them."""
