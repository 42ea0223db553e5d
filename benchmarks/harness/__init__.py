"""Running, recording, auditing and reporting the main benchmark."""
