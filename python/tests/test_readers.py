"""Problem files from models, as the `tilegen` program reads them back."""

import json
import random
import subprocess
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from onnx.reference import ReferenceEvaluator
from tilegen import torch_device
from tilegen.compiler import building
from tilegen.readers import write_problems
from tilegen.readers.__main__ import main
from tilegen.readers.onnx_ops import OPS
from torch import nn


@pytest.fixture
def out(tmp_path):
    with mock.patch.object(torch_device, "index_of", return_value=None):
        yield tmp_path / "layers.csv"


def read_back(path):
    lines = subprocess.check_output([building.program(), "problems", "--problems", path], text=True).splitlines()
    return [{"name": row["name"]} | row["problem"] | row["problem"]["epilogue"] for row in map(json.loads, lines)]


def column(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def model():
    stem = nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 8, 3, 2, bias=False), nn.BatchNorm2d(8), nn.ReLU6(inplace=True)
    depthwise = [nn.Conv2d(8, 8, 3, padding="same", groups=8) for _ in range(2)]
    return nn.Sequential(*stem, *depthwise, nn.ConvTranspose2d(8, 2, 4, 2, 1), nn.Hardswish())


def test_a_pytorch_model_gives_each_different_layer_with_its_epilogue(out):
    x = torch.empty(4, 3, 20, 16, dtype=torch.half).to(memory_format=torch.channels_last)
    assert write_problems(out, model().half().eval(), x) == []
    rows = read_back(out)
    assert column(rows, "name", "conv_kind", "c", "k", "groups", "input_size", "pad_begin", "pad_end") == [
        ("1", "fprop", 3, 8, 1, [1, 20, 16], [0, 0, 0], [0, 1, 1]),
        ("4", "fprop", 8, 8, 8, [1, 10, 8], [0, 1, 1], [0, 1, 1]),
        ("6", "dgrad", 2, 8, 1, [1, 20, 16], [0, 1, 1], [0, 1, 1]),
    ]
    epilogues = [("f32", "f32", "relu6"), (None, "f16", "none"), (None, "f16", "hard_swish")]
    assert column(rows, "scale", "bias", "activation") == epilogues
    assert {(row["input"]["element"], row["input"]["layout"]) for row in rows} == {("f16", "channels_last")}


def test_gradients_under_autocast_and_an_unchanged_model(out):
    trained = model()
    with torch.autocast("cpu", torch.bfloat16):
        write_problems(out, trained, torch.empty(4, 3, 20, 16), gradients=True)
    rows = read_back(out)
    assert [row["conv_kind"] for row in rows if row["name"] == "1"] == ["fprop", "wgrad"]
    assert [row["conv_kind"] for row in rows if row["name"] == "6"] == ["dgrad", "fprop", "wgrad"]
    assert {row["output"]["element"] for row in rows} == {"bf16"} and {row["activation"] for row in rows} == {"none"}
    assert trained[2].num_batches_tracked == 0


def test_a_model_with_nothing_to_build_is_refused(out):
    with pytest.raises(ValueError, match="float64"):
        write_problems(out, nn.Conv1d(1, 1, 1).double(), torch.empty(1, 1, 4).double())
    assert not out.exists()


def save_onnx(path, nodes, shape, **constants):
    tensors = [onnx.numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items()]
    ends = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, each)]
        for name, each in (("x", shape), ("y", None))
    )
    onnx.save(helper.make_model(helper.make_graph(nodes, "model", *ends, tensors)), path)
    return str(path)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture
def onnx_file(tmp_path):
    node = helper.make_node
    nodes = [
        node("Pad", ["x", "pads"], ["padded"]),
        node("Conv", ["padded", "stem.weight"], ["a"], strides=[2, 2], pads=[1, 0, 0, 0]),
        node("BatchNormalization", ["a", "v", "v", "v", "v"], ["b"]),
        node("Sigmoid", ["b"], ["gate"]),
        node("Mul", ["b", "gate"], ["c"]),
        node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["d", "depthwise", "v"], ["e"], group=8, auto_pad="SAME_UPPER"),
        node("Constant", [], ["six"], value=onnx.numpy_helper.from_array(np.array(6, np.float32))),
        node("Clip", ["e", "zero", "six"], ["f"]),
        node("Conv", ["f", "shared"], ["g"]),
        node("Relu", ["g"], ["h"]),
        node("Concat", ["g", "h"], ["i"], axis=1),
        node("ConvTranspose", ["i", "up"], ["j"], strides=[2, 2], pads=[0, 0, 1, 1]),
        node("HardSigmoid", ["j"], ["k"], alpha=1 / 6),
        node("Mul", ["j", "k"], ["y"]),
    ]
    weights = {"stem.weight": ones(8, 3, 3, 3), "depthwise": ones(8, 1, 2, 2), "shared": ones(4, 8, 1, 1)}
    constants = {"up": ones(8, 1, 3, 3), "v": ones(8), "zero": np.float32(0), "pads": [0, 0, 0, 1, 0, 0, 1, 1]}
    return save_onnx(tmp_path / "model.onnx", nodes, ["n", 3, "h", 16], **weights, **constants)


def test_an_onnx_file_gives_the_same_kind_of_rows(out, onnx_file):
    main([onnx_file, "--out", str(out), "--input", "x=5,3,24,16", "--dtype", "f16", "--layout", "channels_last"])
    rows = read_back(out)
    assert column(rows, "name", "conv_kind", "input_size", "pad_begin", "pad_end", "scale", "bias", "activation") == [
        ("stem", "fprop", [1, 24, 16], [0, 1, 1], [0, 1, 1], "f32", "f32", "silu"),
        ("depthwise", "fprop", [1, 6, 4], [0, 0, 0], [0, 1, 1], None, "f16", "relu6"),
        ("shared", "fprop", [1, 6, 4], [0, 0, 0], [0, 0, 0], None, None, "none"),
        ("up", "dgrad", [1, 12, 8], [0, 0, 0], [0, 1, 1], None, None, "hard_swish"),
    ]
    assert {(row["n"], row["output"]["layout"]) for row in rows} == {(5, "channels_last")}


def constant(name, **value):
    return helper.make_node("Constant", [], [name], **value)


SPELLINGS = {
    "numbers and lists": [
        constant("pads", value_ints=[0, 0, 1, 0, 0, 0, 2, 3]),
        helper.make_node("Pad", ["x", "pads"], ["padded"]),
        constant("six", value_float=6.0),
    ],
    "named axes and casts": [
        constant("pads", value_ints=[0, 1, 3, 2]),
        constant("axes", value=onnx.numpy_helper.from_array(np.array([-1, 2], np.int32))),
        helper.make_node("Pad", ["x", "pads", "zero", "axes"], ["padded"]),
        constant("whole", value_int=6),
        helper.make_node("CastLike", ["whole", "zero"], ["six"]),
    ],
    "computed from shapes": [
        helper.make_node("Shape", ["x"], ["shape"]),
        constant("moduli", value_ints=[1, 1, 6, 5]),
        helper.make_node("Mod", ["shape", "moduli"], ["ends"]),
        constant("begins", value_ints=[0, 0, 1, 0]),
        helper.make_node("Concat", ["begins", "ends"], ["pads"], axis=0),
        helper.make_node("Pad", ["x", "pads"], ["padded"]),
        constant("threes", value_floats=[3.0, 3.0]),
        helper.make_node("ReduceSum", ["threes"], ["six"], keepdims=0),
    ],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("is_external", [False, True])
def test_a_constant_counts_however_it_is_spelled(out, tmp_path, spelling, is_external):
    layer = helper.make_node("Conv", ["padded", "w"], ["a"]), helper.make_node("Clip", ["a", "zero", "six"], ["y"])
    constants = {"w": ones(4, 3, 3, 3), "zero": np.float32(0)}
    path = save_onnx(tmp_path / "model.onnx", [*SPELLINGS[spelling], *layer], [1, 3, 8, 8], **constants)
    onnx.save(onnx.load(path), path, save_as_external_data=is_external, size_threshold=0)
    main([path, "--out", str(out)])
    assert column(read_back(out), "pad_begin", "pad_end", "activation") == [([0, 1, 0], [0, 2, 3], "relu6")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_padding_as_pytorch_exports_it(out, tmp_path, rank):
    pad, layer = getattr(nn, f"ZeroPad{rank}d")((1, 2) * rank), getattr(nn, f"Conv{rank}d")(3, 4, 3)
    x, path = torch.zeros(1, 3, *[5] * rank), str(tmp_path / "model.onnx")
    torch.onnx.export(nn.Sequential(pad, layer, nn.ReLU6()), (x,), path, dynamo=False)
    main([path, "--out", str(out)])
    begin, end = ([0] * (3 - rank) + [each] * rank for each in (1, 2))
    assert column(read_back(out), "pad_begin", "pad_end", "activation") == [(begin, end, "relu6")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "has the shape n,3,h,16"),
        (["--input", "z=1"], "no input `z`; it has x"),
        (["--input", "x=1,3"], "all its sizes"),
    ],
)
def test_open_or_wrong_sizes_are_named(out, onnx_file, capsys, flags, message):
    with pytest.raises(SystemExit, match="2"):
        main([onnx_file, "--out", str(out), *flags])
    assert message in capsys.readouterr().err and not out.exists()


def test_a_file_that_is_not_onnx_is_refused(out, tmp_path, capsys):
    (path := tmp_path / "model.onnx").write_text("name,n\n")
    with pytest.raises(SystemExit, match="2"):
        main([str(path), "--out", str(out)])
    assert str(path) in capsys.readouterr().err


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_random_paddings_mean_what_onnxs_reference_says(op):
    draw = random.Random(0)
    for _ in range(20):
        attributes = {"strides": draw.choices([1, 2], k=2)}
        auto_pad = draw.choice([b"SAME_UPPER", b"SAME_LOWER", None])
        attributes |= {"auto_pad": auto_pad} if auto_pad else {"pads": draw.choices([0, 1], k=4)}
        x, weight = torch.randn(1, 2, *draw.choices([5, 6], k=2)), torch.randn(2, 2, *draw.choices([2, 3, 4], k=2))
        evaluator = ReferenceEvaluator(helper.make_node(op, ["x", "w"], ["y"], **attributes))
        (expected,) = evaluator.run(None, {"x": x.numpy(), "w": weight.numpy()})
        torch.testing.assert_close(OPS[op](x, weight, **attributes), torch.from_numpy(expected))
