"""`torch.compile(model, backend="tilegen")`, and the readers that make a problem file of a model."""
