"""What a `train` command has to do, and on which tasks. It writes nothing and needs no torch."""
