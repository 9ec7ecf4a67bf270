"""`torch.compile(model, backend="tilegen")`: match, build, choose, rewrite, and lower to launches."""
