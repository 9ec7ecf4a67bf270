"""The package beside a library: its layers and its op, next to PyTorch's own."""

import copy
import importlib
import io
import itertools
import pickle
import sys
from unittest import mock

import pytest
import torch
from helpers import DEVICE, HAS_GPU, assert_close, images, on_device, results
from tilegen import torch_device
from tilegen.compiler import building
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import prune

ROWS = """c,k,h,w,r,s,stride,pad,groups,dtype,layout
3,64,9,9,7,7,2,3,1,tf32,channels_last
3,64,9,9,7,7,2,3,1,f32,channels_last
8,8,9,9,3,3,1,1,8,f16,channels_last
"""


@pytest.fixture(scope="module")
def emitted(tmp_path_factory, stand_in):
    """Its library has kernels for any f16 layer of one group, and for `ROWS`."""
    folder = tmp_path_factory.mktemp("library")
    (folder / "rows.csv").write_text(ROWS)
    flags = ["--problems", "rows.csv", "--conv-kinds", "all", "--backend", "native", "--allow-unserved"]
    flags += ["--kernels", "_f16_*few_channels,32_*fixed_channels_c3_f7x7*nhwc,_f16_*depthwise_c8_", "--out", "emitted"]
    flags += ["--exclude-kernels", "u8,s8", "--architectures", "native" if HAS_GPU else "80"]
    building._run([building.program(), "build", *flags], folder, 0)
    with mock.patch.object(sys, "path", [str(folder / "emitted/python"), *sys.path]):
        importlib.import_module("tilegen_kernels.torch_layers")
    package = sys.modules["tilegen_kernels"]
    # The stand-in, if there is one.
    functions = {name: each for name, each in vars(torch_device).items() if not name.startswith("_")}
    with mock.patch.multiple(package.torch_device, **functions):
        yield package


@pytest.fixture
def runs(emitted):
    emitted.torch_passes._passes.cache_clear()
    emitted.torch_passes._wins.clear()
    emitted.reports.warn_once.cache_clear()
    registry = emitted.torch_passes.library()
    with mock.patch.object(registry, "run", wraps=registry.run) as run:
        yield run


@pytest.fixture
def pair(emitted, runs):
    def make(layer=None, *placement, always=True):
        original = on_device(layer or stem(), *placement)
        replaced = copy.deepcopy(original)
        assert emitted.torch_layers.replace_convolutions(replaced, always=always)
        return original, replaced

    return make


@pytest.fixture
def racing(emitted, pair):
    """A layer with no thresholds, whose races take the given times."""
    with mock.patch.object(emitted.torch_device, "microseconds") as timer:

        def make(*times):
            clock = itertools.cycle(times)
            timer.side_effect = lambda call: call() or next(clock)
            original, replaced = pair()
            replaced._tilegen.always = False
            return original, replaced, timer

        yield make


def stem():
    return nn.Conv2d(3, 64, 7, stride=2, padding=3)


def depthwise():
    return nn.Conv2d(8, 8, 3, padding=1, groups=8)


@pytest.mark.parametrize(
    ("layer", "shape", "channels_last"),
    [
        (stem(), (2, 3, 13, 10), True),
        (stem(), (2, 3, 13, 10), False),
        (nn.Conv1d(1, 16, 9, stride=4, bias=False), (3, 1, 100), False),
        (nn.Conv2d(4, 10, (4, 5), dilation=(1, 2), padding="same"), (1, 4, 12, 11), True),
        (nn.Conv3d(2, 8, 3, padding=(1, 0, 1)), (1, 2, 4, 7, 6), True),
        (nn.Conv2d(24, 2, 3), (2, 24, 6, 5), True),
        (depthwise(), (2, 8, 9, 9), True),
        (nn.ConvTranspose2d(16, 3, 3, 2, 1, output_padding=(1, 0)), (2, 16, 4, 5), True),
        (nn.ConvTranspose1d(16, 1, 4, 2), (2, 16, 9), False),
    ],
)
def test_each_kind_rank_and_layout_matches(pair, runs, layer, shape, channels_last):
    original, replaced = pair(layer, torch.half, channels_last)
    x = images(*shape, channels_last=channels_last)
    ours = results(replaced, x)
    assert (ours[0].stride(1) == 1) == channels_last
    assert_close(ours, results(original, x))
    assert runs.call_count == 3


def test_an_input_may_start_anywhere(pair, runs):
    original, replaced = pair(depthwise())
    x = images(1, 1 + 8 * 81, channels_last=False)[0, 1:].view(1, 9, 9, 8).movedim(3, 1)
    assert_close(results(replaced, x), results(original, x))
    assert runs.call_count >= 3


def test_only_eligible_layers_change_and_the_report_says_why(emitted):
    layers = stem(), nn.Conv2d(64, 64, 3), nn.Conv2d(64, 64, 3, padding=1, padding_mode="reflect"), nn.LazyConv2d(2, 1)
    model = nn.Sequential(*layers, nn.Conv2d(32, 32, 3, groups=4))
    keys, weight = list(model.state_dict()), model[0].weight
    assert emitted.torch_layers.replace_convolutions(model) == ["0", "4"]
    assert list(model.state_dict()) == keys and model[0].weight is weight
    report = emitted.torch_layers.report(model)
    assert [bool(entry.kernel) for entry in report] == [True, False, False, False, False]
    for entry, reason in zip(report[1:], ["too many channels", "reflect", "subclass", "kernel takes"], strict=True):
        assert reason in entry.note


def test_a_library_that_serves_no_layer_is_warned_of(emitted, runs):
    with pytest.warns(UserWarning, match="no kernel for any layer"):
        emitted.torch_layers.replace_convolutions(nn.Conv2d(32, 32, 3, groups=4))


def test_what_the_library_lacks_is_left_to_pytorch(pair, runs):
    original, replaced = pair(stem(), torch.double)
    x = images(1, 3, 9, 9, dtype=torch.double)
    assert_close(results(replaced, x), results(original, x))
    original, replaced = pair()
    for x in images(1, 3, 18, 18)[..., ::2], images(1, 3, 9, 9)[0]:
        assert_close([replaced(x)], [original(x)])
    assert replaced(images(0, 3, 9, 9)).shape == (0, 64, 5, 5)
    x, layers = images(1, 4, 5, 4), pair(nn.ConvTranspose2d(4, 4, 3, dilation=2, output_padding=1))
    assert_close(*([layer(x)] for layer in layers))
    for wrong in images(1, 4, 9, 9), images(1, 3, 9, 9, dtype=torch.float):
        pytest.raises(RuntimeError, replaced, wrong)
    assert not runs.called


def test_floats_are_rounded_to_tf32_only_where_pytorch_may(emitted, pair, runs):
    (_, layer), x = pair(stem(), torch.float), images(1, 3, 9, 9, dtype=torch.float)

    def rounds():
        layer(x)
        return "tf32" in runs.call_args.args[0].name

    assert rounds()
    with torch.backends.cudnn.flags(enabled=False):
        assert not rounds()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert not rounds()
    with mock.patch.object(emitted.torch_device, "architecture", return_value=75):
        assert not rounds()
    assert not emitted.torch_convolution.rounds_to_tf32(torch.float, (8, 1, 3, 3), 8, 0)


def test_only_a_small_call_that_needs_autograd_autocast_or_the_dispatcher_is_left_to_pytorch(emitted, pair, runs):
    (_, layer), x = pair(always=False), images(1, 3, 12, 12)
    with mock.patch.object(emitted.torch_passes, "_judge", return_value=(True, "")):
        layer(x)
        with torch.no_grad():
            torch.autocast(DEVICE, torch.half)(layer)(x)
            torch.compile(layer, fullgraph=True, backend="eager")(x)
            assert not runs.called
            layer(x)
    assert runs.call_count == 1


@pytest.mark.parametrize(("times", "launches"), [((1, 2), 3), ((3, 2), 0)])
def test_each_pass_is_timed_once_and_the_faster_kept(emitted, racing, runs, times, launches):
    (original, replaced, timer), x = racing(*times), images(1, 3, 9, 9)
    results(replaced, x)
    runs.reset_mock()
    timer.reset_mock()
    assert_close(results(replaced, x), results(original, x))
    assert runs.call_count == launches and not timer.called
    assert sum(bool(entry.kernel) for entry in emitted.torch_layers.report(replaced)) == launches


def test_ever_new_sizes_are_not_each_timed(racing, runs):
    _, replaced, timer = racing(1, 2)
    for width in range(7, 20):
        runs.reset_mock()
        replaced(images(1, 3, 7, width))
    assert (timer.call_count, runs.call_count) == (2 * 8, 1)


def test_nothing_is_timed_where_results_must_repeat(racing, runs):
    _, replaced, timer = racing(1, 2)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        replaced(images(1, 3, 9, 9))
    assert not timer.called and not runs.called


def test_a_refusal_holds_only_for_its_kind_of_input(pair, runs):
    _, layer = pair(stem(), torch.double)
    layer(images(1, 3, 9, 9, dtype=torch.double))
    layer.half()(images(0, 3, 9, 9))
    assert not runs.called
    layer(images(1, 3, 9, 9))
    assert runs.called


@pytest.mark.parametrize(
    "change", [("stride", (1, 1)), ("stride", 1), ("padding", [1, 2]), ("padding_mode", "circular")]
)
def test_changed_settings_are_followed(pair, change):
    x, layers = images(1, 3, 9, 9), pair()
    for layer in layers:
        setattr(layer, *change)
    assert_close(*([layer(x)] for layer in layers))


def test_a_pruned_weight_is_followed(pair, runs):
    x, layers = images(1, 3, 9, 9), (prune.ln_structured(layer, "weight", 0.5, n=1, dim=0) for layer in pair())
    assert_close(*(results(layer, x) for layer in layers))
    assert runs.called


def test_a_deep_copy_has_the_kernels_and_a_pickle_needs_no_package(pair, runs):
    (original, replaced), x = pair(), images(1, 3, 9, 9)
    assert b"tilegen" not in pickle.dumps(replaced)
    torch.save(replaced, saved := io.BytesIO())
    assert_close([torch.load(io.BytesIO(saved.getvalue()), weights_only=False)(x)], [original(x)])
    assert not runs.called
    twin = copy.deepcopy(replaced)
    replaced.weight.data.zero_()
    assert_close([twin(x)], [original(x)])
    assert runs.called


def test_a_deep_copy_of_a_compiled_layer_uses_its_own_weights(pair):
    (original, replaced), x = pair(), images(1, 3, 9, 9)
    replaced.compile(backend="eager")
    twin = copy.deepcopy(replaced)
    replaced.weight.data.zero_()
    assert_close([twin(x)], [original(x)])
    assert b"tilegen" not in pickle.dumps(replaced)


def test_folding_and_quantisation_see_pytorchs_layer(emitted):
    from torch.ao import quantization
    from torch.fx.experimental.optimization import fuse

    model = nn.Sequential(stem(), nn.BatchNorm2d(64), nn.ReLU()).eval()
    emitted.torch_layers.replace_convolutions(model)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fuse(model).modules())
    model = quantization.fuse_modules(model, ["0", "1", "2"])
    model.qconfig = quantization.default_qconfig
    prepared = quantization.prepare(model)
    prepared(torch.randn(1, 3, 9, 9))
    assert type(quantization.convert(prepared)[0]) is torch.ao.nn.intrinsic.quantized.ConvReLU2d


@pytest.mark.parametrize("always", [False, True])
def test_export_and_bounded_dynamic_shapes(pair, always):
    original, replaced = pair(nn.Sequential(stem()), always=always)
    x = images(4, 3, 9, 9).detach()
    exported = torch.export.export(replaced, (x,), dynamic_shapes=({0: torch.export.Dim("n", max=10**8)},), strict=True)
    assert "tilegen" not in exported.graph_module.code
    torch._dynamo.mark_dynamic(x, 0, min=2, max=10**8)
    assert_close([torch.compile(replaced, fullgraph=True, backend="aot_eager")(x)], [original(x)])


def test_tracers_see_pytorchs_op(pair, runs):
    (original, replaced), x = pair(), images(2, 3, 9, 9).detach()
    traced = torch.fx.symbolic_trace(replaced), torch.jit.trace(replaced, x, check_trace=False)
    for forward in *traced, torch.jit.script(replaced):
        assert_close([forward(x)], [original(x)])
    assert not runs.called


def dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.flip(0)))).tangent


def loss(function):
    return lambda x: function(x).float().square().mean()


TRANSFORMS = {
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (x.flip(0),))[1],
    "dual": dual,
    "vmap": lambda function, x: torch.func.vmap(lambda x: function(x))(torch.stack([x, 2 * x])),
    "grad": lambda function, x: torch.func.grad(loss(function))(x),
    "hessian": lambda function, x: torch.func.jvp(torch.func.grad(loss(function)), (x,), (x.flip(0),))[1],
}


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_every_transform_of_the_layer_and_the_op_gives_pytorchs_result(pair, transform, is_compiled):
    original, replaced = (layer.requires_grad_(False) for layer in pair())
    x, transform = images(2, 3, 9, 9).detach(), TRANSFORMS[transform]

    def op(x):
        return torch.ops.tilegen_kernels.convolution(x, original.weight, original.bias, [2, 2], [3, 3], [1, 1])

    def both(x):
        return transform(replaced, x), transform(op, x)

    ours = torch.compile(both, fullgraph=True, backend="aot_eager")(x) if is_compiled else both(x)
    assert_close(ours, [transform(original, x)] * 2)


def test_batched_and_second_gradients_of_the_layer_and_the_op(pair):
    def gradients(layer, forward):
        (first,) = torch.autograd.grad(forward(x).sum(), layer.weight)
        (dx,) = torch.autograd.grad(forward(x).square().mean(), x, create_graph=True)
        batched = torch.autograd.grad(forward(x), x, dy, is_grads_batched=True)
        return first, *batched, *torch.autograd.grad(dx.sum(), layer.weight)

    def op(x):
        return torch.ops.tilegen_kernels.convolution(x, replaced.weight, replaced.bias, [2, 2], [3, 3], [1, 1])

    x, dy = images(1, 3, 9, 9), torch.randn(2, 1, 64, 5, 5, device=DEVICE, dtype=torch.half)
    original, replaced = pair()
    for forward in replaced, op:
        assert_close(gradients(replaced, forward), gradients(original, original))


def test_saved_tensors_may_come_back_in_another_layout(pair):
    (original, replaced), x = pair(), images(2, 3, 9, 9)
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().contiguous(), lambda saved: saved):
        ours = results(replaced, x)
    assert_close(ours, results(original, x))


def test_autocast(pair, runs):
    x, cast = images(2, 3, 12, 12, dtype=torch.float), torch.autocast(DEVICE, torch.half)
    assert_close(*(results(layer, x, cast(layer)) for layer in pair(stem(), torch.float)))
    assert runs.call_count == 3


def test_compile(pair, runs):
    original, replaced = pair()
    compiled = torch.compile(replaced, fullgraph=True, backend="inductor" if HAS_GPU else "aot_eager")
    for batch in 2, 3:
        x = images(batch, 3, 5 * batch, 9)
        assert_close(results(replaced, x, compiled), results(original, x))
    assert runs.call_count == 6


def test_compile_keeps_pytorchs_op_where_there_is_no_kernel(pair):
    graphs, (_, replaced) = [], pair(stem(), torch.double)
    compiled = torch.compile(replaced, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    compiled(images(1, 3, 9, 9, dtype=torch.double))
    assert "conv2d" in graphs[0].code


@pytest.mark.gpu
def test_cuda_graph_on_a_side_stream(pair, runs):
    (original, replaced), x = pair(), images(2, 3, 20, 20).detach()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = replaced(x)
    x.normal_()
    graph.replay()
    assert_close([y], [original(x)])
    assert runs.called
