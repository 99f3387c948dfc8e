"""Each analysis: its settings, its job, its result and its public function."""
