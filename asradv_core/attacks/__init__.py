"""The attacks. Each file wires the parts of `asradv_core.optim` together."""
