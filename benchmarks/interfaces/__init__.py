"""Every public function and subcommand, on a small input and on one ten times as large."""
