"""One use of the Python API, for `interfaces.py` to time. Usage: api.py select FILE, or api.py ACTION LAYERS"""

import importlib
import json
import sys
from pathlib import Path


def select(rows: Path) -> None:
    """With the package in an output folder, which needs no PyTorch."""
    sys.path.insert(0, "emitted/python")
    package = importlib.import_module("tilegen_kernels.registry")
    registry = package.Registry()
    for line in rows.read_text().splitlines():
        assert registry.select(package.Problem.from_json(json.loads(line)["problem"]))


def use_model(action: str, layers: int) -> None:
    """The model has so many depthwise layers, each with other channels and followed by a pointwise one."""
    import torch

    model = torch.nn.Sequential()
    for c in range(64, 64 + 8 * layers, 8):
        model.extend([torch.nn.Conv2d(c, c, 3, padding=1, groups=c), torch.nn.ReLU(), torch.nn.Conv2d(c, c + 8, 1)])
    model.half().eval()
    x = torch.randn(32, 64, 56, 56, dtype=torch.half)
    if action == "write_problems":
        importlib.import_module("tilegen.readers").write_problems("model.csv", model, x)
    elif action == "export":
        torch.onnx.export(model.float(), (x[:1].float(),), "model.onnx", dynamo=False)
    else:
        with torch.no_grad():
            torch.compile(model.cuda(), backend=action)(x.cuda()).cpu()


def main() -> None:
    match sys.argv[1:]:
        case ["select", rows]:
            select(Path(rows))
        case ["write_problems" | "export" | "inductor" | "tilegen" as action, layers]:
            use_model(action, int(layers))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
