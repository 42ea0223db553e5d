"""From learned demand and rules to prices, moved only as far as the evidence goes."""
