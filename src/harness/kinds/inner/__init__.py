"""What all kinds with inner tests share. Start at `runner`, the class that such a kind extends."""
