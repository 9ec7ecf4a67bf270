"""`torch.compile(backend="tilegen")` beside the stock model. Most tests run the rewritten graph without Inductor."""

import contextlib
import copy
import os
import random
from unittest import mock

import pytest
import tilegen
import torch
from helpers import DEVICE, assert_close, images, on_device, results
from tilegen import reports, torch_device
from tilegen.compiler import backend, building, launching
from tilegen.registry import Registry, RegistryError
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import counters
from torch._inductor.decomposition import select_decomp_table
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

ALWAYS = {"tilegen.always": True}


def rewritten(model, always=True, lays_out=False, **options):
    def take(module):
        backend.take_convolutions(module.graph, lays_out, always)
        module.graph.lint()
        module.recompile()
        return module

    compiler = aot_autograd(
        fw_compiler=lambda module, _: torch._functorch.aot_autograd.make_boxed_func(module),
        inference_compiler=lambda module, _: torch._functorch.aot_autograd.make_boxed_func(take(module)),
        partition_fn=lambda module, *args, **kwargs: torch._functorch.partitioners.min_cut_rematerialization_partition(
            take(module), *args, **kwargs
        ),
        decompositions=select_decomp_table(),
    )
    return torch.compile(model, backend=compiler, fullgraph=True, **options)


def notes():
    assert all(entry.kernel for entry in tilegen.report()), tilegen.report()
    return [entry.note.removeprefix("with ") for entry in tilegen.report()]


class Lambda(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(c=4, k=4, taps=3, **settings):
    return nn.Conv2d(c, k, taps, **{"padding": taps // 2, "bias": False} | settings)


def norm(channels=4):
    layer = nn.BatchNorm2d(channels)
    for tensor in layer.weight, layer.bias, layer.running_mean, layer.running_var:
        tensor.data.uniform_(0.5, 1.5)
    return layer


def block(c=4, k=4):
    return Lambda(
        lambda x, a, b: (x + b(a(x))).relu_(),
        nn.Sequential(conv(c, 8, 1), norm(8), nn.ReLU6()),
        nn.Sequential(conv(8, k), norm(k)),
    )


def network():
    return nn.Sequential(conv(3, 4, bias=True), norm(), nn.SiLU(), block(), block(), nn.ConvTranspose2d(4, 2, 2, 2))


EPILOGUES = [
    (nn.ReLU(inplace=True), "relu"),
    (nn.ReLU6(), "relu6"),
    (nn.SiLU(), "silu"),
    (nn.GELU(), "gelu"),
    (nn.Hardswish(), "hard_swish"),
    (nn.LeakyReLU(0.2), "leaky_relu"),
    (Lambda(lambda y: y * torch.sigmoid(y)), "silu"),
    (Lambda(lambda y: y * F.relu6(y + 3) / 6), "hard_swish"),
    (nn.Sequential(norm(), nn.ReLU()), "scale, bias, relu"),
    (Lambda(lambda y, n: (y - n.bias.view(1, -1, 1, 1)) / n.weight[:, None, None] * 2, norm()), "scale, bias"),
    # Near misses.
    (nn.GELU("tanh"), ""),
    (Lambda(lambda y: y.clamp(0, 1e3)), ""),
    (Lambda(lambda y: torch.where(y > 0, y, 0)), ""),
    (Lambda(lambda y: y.relu() + y.flip(2)), ""),
    (Lambda(lambda y: 1 - y), ""),
    (Lambda(lambda y, n: y * n.weight, norm()), ""),
    (Lambda(lambda y, n: n.weight.view(-1, 1, 1) - y, norm()), ""),
    (Lambda(lambda y, n: torch.add(y, n.bias.view(-1, 1, 1), alpha=2), norm()), ""),
]


def test_epilogues_are_absorbed_and_near_misses_are_not():
    layers = (nn.Sequential(conv(), copy.deepcopy(after)) for after, _ in EPILOGUES)
    model = on_device(Lambda(lambda x, *layers: [layer(x) for layer in layers], *layers)).eval()
    # As wide as it has channels, so that a vector along the width could be mistaken.
    x = 4 * images(2, 4, 5, 4)
    with torch.no_grad():
        assert_close(rewritten(model)(x), model(x), 3e-3)
    assert notes() == [note for _, note in EPILOGUES]


class Subclass(nn.Conv2d):
    def forward(self, x):
        return F.conv2d(F.pad(x, (0, 1, 2, 1)), self.weight * 2, self.bias, 2)


def every_kind():
    return nn.Sequential(
        Subclass(3, 4, 3),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 5, (2, 3), padding="same", dilation=(1, 2))),
        nn.ReLU(),
        nn.ConvTranspose2d(5, 3, 3, 2, 1, output_padding=(1, 0)),
        nn.SiLU(),
        nn.Flatten(2),
        nn.Conv1d(3, 4, 5, 3),
        nn.Unflatten(2, (1, 1, -1)),
        nn.Conv3d(4, 2, (1, 1, 2)),
    )


@pytest.mark.parametrize(("channels_last", "lays_out"), [(True, False), (False, False), (False, True)])
def test_every_kind_of_layer_trains(channels_last, lays_out, launches):
    model = on_device(every_kind(), torch.float, channels_last)
    x = images(2, 3, 9, 8, dtype=torch.float, channels_last=channels_last)
    ours, theirs = results(model, x, rewritten(model, lays_out=lays_out)), results(model, x)
    assert_close(ours, theirs)
    # A gradient needs what goes into SiLU, but only what comes out of ReLU.
    assert notes()[:3] == ["bias", "bias, relu", "bias"]
    assert launches.call_count == len(notes()) == 15
    assert [entry.layer for entry in tilegen.report() if entry.conv_kind == "wgrad"] == ["8", "6", "3", "1", "0"]
    problems = [call.args[2] for call in launches.call_args_list]
    assert sum(problem.pad_begin[:] == [0, 2, 0] and problem.pad_end[:] == [0, 1, 1] for problem in problems) == 3


def random_layer(draw):
    rank, groups, is_transposed = draw.randint(1, 3), draw.choice([1, 1, 2, 6]), draw.random() < 0.3
    taps, stride, dilation, padding = (draw.choices(each, k=rank) for each in ([1, 2, 3], [1, 2], [1, 1, 2], [0, 1]))
    kind = getattr(nn, f"Conv{'Transpose' * is_transposed}{rank}d")
    layer = kind(
        6, draw.choice([6, 12]), taps, stride, padding, groups=groups, dilation=dilation, bias=draw.random() < 0.5
    )
    pads = draw.choices([0, 0, 1, 2], k=2 * draw.randint(1, rank))
    return Lambda(lambda x, layer: layer(F.pad(x[(..., *[0] * (3 - rank))] * 2, pads)), layer)


@pytest.mark.parametrize("seed", range(2))
def test_random_layers_train(seed, launches):
    draw = random.Random(seed)
    model = Lambda(
        lambda x, *layers: torch.cat([layer(x).flatten() for layer in layers]), *(random_layer(draw) for _ in range(5))
    )
    compiled = rewritten(on_device(model, channels_last=seed % 2), dynamic=False)
    x = images(2, 6, 5, 6, 7, channels_last=seed % 2)
    assert_close(results(model, x, compiled), results(model, x))
    assert launches.call_count == len(notes()) == 15


def test_training_with_dynamic_sizes_and_checkpoints(launches):
    layers = nn.Sequential(
        nn.ZeroPad2d((0, 1, 0, 1)), conv(stride=2, padding=0), nn.ReLU(), nn.ConvTranspose2d(4, 4, 2, 2)
    )
    model = on_device(Lambda(lambda x, layers: checkpoint(layers, x, use_reentrant=False), layers))
    compiled = rewritten(model, dynamic=True)
    for x in images(2, 4, 9, 11), images(3, 4, 10, 14):
        assert_close(results(model, x, compiled), results(model, x))
    # The first layer is computed again.
    assert len(notes()) == 6 and launches.call_count == 2 * 7


@pytest.mark.parametrize("is_split_off", [False, True])
def test_wgrad_sums_the_bias_gradient(is_split_off, launches):
    shared = conv(bias=True)
    model = on_device(Lambda(lambda x, a, b: b(a(a(x))), shared, conv(bias=True, groups=4)), torch.float)
    x, cast = images(2, 4, 5, 4, dtype=torch.float), torch.autocast(DEVICE, torch.half, cache_enabled=False)
    # Inductor does so on a GPU.
    with mock.patch("torch._inductor.decomposition.is_gpu", return_value=is_split_off):
        compiled, expected = cast(rewritten(model)), results(model, x, cast(model))
        assert_close(results(model, x, compiled), expected)
    assert [entry.note for entry in tilegen.report() if entry.conv_kind == "wgrad"] == ["with bias"] * 3
    # PyTorch does the same for a size that no kernel takes.
    launching._resized.cache_clear()
    with mock.patch.object(launching, "plan_for", return_value="no kernel"):
        assert_close(results(model, x, compiled), expected)
    launching._resized.cache_clear()
    assert launches.call_count == 9


def test_an_output_padding_past_the_stride_is_left_to_pytorch(launches):
    model, x = on_device(nn.ConvTranspose2d(4, 4, 3, dilation=2, output_padding=1)), images(2, 4, 5, 4)
    assert_close(results(model, x, rewritten(model)), results(model, x))
    assert not launches.called and all("output padding" in entry.note for entry in tilegen.report())


def test_autocast_and_training_batch_norm():
    model, x = on_device(network(), torch.float), images(2, 3, 6, 5, dtype=torch.float)
    cast = torch.autocast(DEVICE, torch.half)
    ours, theirs = (results(model, x, cast(forward)) for forward in (rewritten(model), model))
    # The first bias is cancelled by the batch norm.
    del ours[3], theirs[3]
    assert_close(ours, theirs, 5e-2)
    assert set(notes()) == {"", "bias"}


def test_a_linear_layer_is_taken_for_its_activation():
    model = on_device(nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 6)))
    x = images(2, 5, 6, channels_last=False)
    with torch.no_grad():
        assert_close([rewritten(model)(x)], [model(x)])
    assert notes() == ["bias, gelu"]


def test_inductor_runs_it_with_new_sizes_weights_and_statistics(launches):
    model = on_device(network()).eval()
    compiled = torch.compile(model, backend="tilegen", dynamic=True, fullgraph=True, options=ALWAYS)
    with torch.no_grad():
        for shape in (2, 3, 6, 5), (3, 3, 7, 9):
            x = images(*shape).detach()
            ours, theirs = compiled(x), model(x)
            assert_close([ours], [theirs])
            assert ours.stride() == theirs.stride()
            for tensor in model[0].weight, model[1].running_mean, model[1].running_var:
                tensor.mul_(1.5)
    assert notes() == ["scale, bias, silu", *["scale, bias, relu6", "scale, bias, residual, relu"] * 2, "bias"]
    assert launches.call_count == 2 * 6


def test_inductor_trains_it_in_channels_first_and_a_warm_start_traces_nothing(launches):
    model = on_device(nn.Sequential(conv(3, 72, bias=True), nn.ReLU(), conv(72, 2, 1, bias=True)), channels_last=False)
    x = images(2, 3, 5, 4, channels_last=False)
    # PyTorch rounds a sum before it adds the bias, which could turn a ReLU off. These sums are exact.
    for tensor, step in (x, 1), (model[0].weight, 1 / 16), (model[0].bias, 1 / 16):
        tensor.data = (tensor.data / step).round() * step
    ours, theirs = results(model, x, torch.compile(model, backend="tilegen", options=ALWAYS)), results(model, x)
    assert_close(ours, theirs)
    assert ours[0].stride() == theirs[0].stride()
    assert launches.call_count == 6
    report = tilegen.report()

    def start_again():
        torch.compiler.reset()
        for state in counters, launching._plans, reports.compiled, launches.call_args_list:
            state.clear()
        launching._resized.cache_clear()
        assert_close(results(model, x, torch.compile(model, backend="tilegen", options=ALWAYS)), theirs)
        assert tilegen.report() == report and len(launches.call_args_list) == 6
        return counters["aot_autograd"]["autograd_cache_hit"], counters["inductor"]["fxgraph_cache_hit"]

    assert start_again() == (1, 2)
    # Cached code is not used without its kernels.
    launching._plans.popitem()[1].registry.path.unlink()
    assert start_again() == (0, 2)


def test_a_failed_build_is_not_remembered(launches):
    model, x = on_device(conv(2, 3, 1)), images(1, 2, 4, 4).detach()
    with torch.no_grad():
        with mock.patch.object(building, "_run", side_effect=building.BuildError("full")), pytest.warns(match="full"):
            torch.compile(model, backend="tilegen", options=ALWAYS)(x)
        torch.compiler.reset()
        assert_close([torch.compile(model, backend="tilegen", options=ALWAYS)(x)], [model(x)])
    assert launches.call_count == 1


def squeeze_and_excite(x, *layers):
    y = x.mean((2, 3), keepdim=True)
    for layer in layers:
        y = layer(y)
    return x * y.sigmoid()


@pytest.mark.parametrize("dynamic", [False, True])
def test_small_layers_on_one_pixel_become_sums(dynamic, launches):
    layers = conv(6, 4, 1, bias=True), nn.SiLU(), nn.ConvTranspose2d(4, 5, 1), nn.Tanh(), conv(5, 6, 1)
    model, x = on_device(Lambda(squeeze_and_excite, *layers), torch.float), images(3, 6, 5, 4, dtype=torch.float)
    cast = torch.autocast(DEVICE, torch.half)
    compiled = rewritten(model, always=False, dynamic=dynamic)
    assert_close(results(model, x, cast(compiled)), results(model, x, cast(model)))
    assert not launches.called and ["one pixel" in entry.note for entry in tilegen.report()] == [True] * 9


@pytest.mark.parametrize("is_cast", [False, True])
def test_filters_that_need_a_copy_are_prepared_together(is_cast):
    model = on_device(network(), torch.float, channels_last=is_cast).eval()
    x = images(2, 3, 6, 5, dtype=torch.float).detach()
    spy = mock.patch.object(backend, "rewrite", wraps=backend.rewrite)
    with torch.no_grad(), torch.autocast(DEVICE, torch.half, enabled=is_cast), spy as rewrite:
        assert_close([rewritten(model)(x)], [model(x)])
    [together] = rewrite.call_args.args[0].find_nodes(op="call_function", target=torch.ops.aten._foreach_mul.Scalar)
    # A 1 x 1 filter lies in both layouts.
    assert sum(each.meta["val"].dim() == 4 for each in together.args[0]) == (6 if is_cast else 4)


def test_a_residual_that_is_read_later_or_belongs_to_the_caller_is_kept():
    def function(x, a, b, c):
        y = a(x)
        return x + b(y), y + c(y.relu()), y

    model, x = on_device(Lambda(function, conv(), conv(), conv())), images(2, 4, 5, 4).detach()
    with torch.no_grad():
        assert_close([*rewritten(model)(x.clone()), x], [*model(x), x])
    assert notes() == ["", "", ""]


def test_timing_decides_and_a_warm_start_neither_builds_nor_times():
    model = on_device(nn.Sequential(conv(3, 5), conv(5, 64, 1), conv(64, 64), conv(64, 512, 7)))
    x = images(1, 3, 4, 3).detach()
    with torch.no_grad():
        with mock.patch.object(torch_device, "microseconds", side_effect=[1, 2, 2, 1]):
            rewritten(model, always=False)(x)
        cold = tilegen.report()
        torch.compiler.reset()
        with mock.patch.object(torch_device, "microseconds") as timer, mock.patch.object(building, "_run") as build:
            assert_close([rewritten(model, always=False)(x)], [model(x)])
    assert not timer.called and not build.called and tilegen.report()[-4:] == cold
    assert [bool(entry.kernel) for entry in cold] == [True, False, False, False]
    for entry, note in zip(cold, ["1.0 us", "no faster", "no epilogue", "bound by arithmetic"], strict=True):
        assert note in entry.note and entry.note in str(cold)


@contextlib.contextmanager
def without_compiler(run=building._run):
    with mock.patch.object(building, "_run", run), mock.patch.dict(os.environ, CXX="no-such-compiler"):
        yield


@pytest.mark.parametrize(
    ("patch", "reason"),
    [
        (mock.patch.object(torch_device, "index_of", return_value=None), "not on an NVIDIA GPU"),
        (without_compiler(), "no-such-compiler"),
        (mock.patch.object(Registry, "select", side_effect=RegistryError(6, "the driver is too old")), "too old"),
    ],
)
def test_what_is_missing_gives_one_warning_and_pytorchs_result(patch, reason, launches):
    model = on_device(conv(2, 7))
    inputs = images(1, 2, 4, 4), images(1, 2, 6, 5)
    with patch, torch.no_grad(), pytest.warns(UserWarning, match=reason) as warnings:
        assert_close(map(rewritten(model, dynamic=False), inputs), map(model, inputs))
    assert len(warnings) == 1 and not launches.called and not any(entry.kernel for entry in tilegen.report())


def test_forward_mode_gradients_are_pytorchs():
    model, x = on_device(conv()), images(2, 4, 5, 4).detach()

    def tangent(x):
        return torch.func.jvp(model, (x,), (torch.ones_like(x),))

    with torch.no_grad():
        assert_close(rewritten(tangent)(x), tangent(x))
    assert notes()


def test_floats_stay_exact_once_pytorchs_do(launches):
    model, x = on_device(conv(), torch.float), images(2, 4, 5, 4, dtype=torch.float)
    compiled = rewritten(model)
    with torch.no_grad():
        compiled(x)
        assert "tf32" in tilegen.report()[0].kernel
        with torch.backends.cudnn.flags(enabled=False):
            assert_close([compiled(x)], [model(x)], 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"triton.cudagraphs": True}, {"freezing": True}])
def test_cuda_graphs_and_freezing(options):
    model = on_device(network()).eval()
    compiled = torch.compile(model, backend="tilegen", options=ALWAYS | options)
    with torch.no_grad():
        for _ in range(4):
            x = images(2, 3, 6, 5).detach()
            assert_close([compiled(x)], [model(x)])
    assert len(notes()) == 6


@pytest.mark.gpu
@pytest.mark.parametrize("has_graphs", [False, True])
def test_inductor_trains_it_under_autocast_with_checkpoints(has_graphs):
    layers = nn.Sequential(conv(3, 4, bias=True), nn.SiLU(), conv(groups=4), nn.SiLU())
    model = Lambda(lambda x, a, b: b(checkpoint(a, x, use_reentrant=False)), layers, conv(bias=True))
    model, cast = on_device(model, torch.float), torch.autocast(DEVICE, torch.half)
    compiled = torch.compile(
        model, backend="tilegen", fullgraph=True, options=ALWAYS | {"triton.cudagraphs": has_graphs}
    )
    counters.clear()
    for _ in range(4):
        x = images(2, 3, 6, 5, dtype=torch.float)
        assert_close(results(model, x, cast(compiled)), results(model, x, cast(model)))
        for parameter in model.parameters():
            parameter.data.mul_(1.1)
    assert len(notes()) == 9 and not counters["inductor"]["cudagraph_skips"]


def test_distributed_data_parallel(tmp_path):
    torch.distributed.init_process_group("gloo", init_method=(tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        # A parameter that fills a bucket, at which Dynamo splits the graph.
        model = Lambda(lambda x, a, large, b: b(a(x) + large.weight[0]), conv(), nn.Embedding(1 << 17, 4), conv())
        model, x = on_device(model), images(2, 4, 5, 4)
        parallel = nn.parallel.DistributedDataParallel(copy.deepcopy(model))
        for forward in model, torch.compile(parallel, backend="tilegen", options=ALWAYS):
            forward(x).sum().backward()
        assert_close(*([each.grad for each in side.parameters()] for side in (parallel, model)))
        assert len(notes()) == 6 and [entry.conv_kind for entry in tilegen.report()[::3]] == ["fprop"] * 2
    finally:
        torch.distributed.destroy_process_group()
