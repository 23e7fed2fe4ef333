"""Lightning callbacks, one concern each. conf/callbacks/ wires them in."""
