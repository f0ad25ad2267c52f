"""What a regression adds to a network: its range check, precise formula and several outputs."""
