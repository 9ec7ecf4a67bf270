"""The emitted PyTorch layers beside PyTorch's own. The library holds native kernels for f16 in both layouts."""

import copy
import io
import itertools
import unittest
from unittest import mock

import torch
from tilegen_kernels import torch_plans, torch_race
from tilegen_kernels.torch_layers import replace_convolutions
from torch import nn
from torch.nn.utils import prune

DEVICE = "cuda"


def pair(layer, dtype=torch.half, channels_last=True):
    layer = layer.to(DEVICE, dtype)
    if channels_last and layer.weight.dim() > 3:
        layer = layer.to(memory_format=torch.channels_last if layer.weight.dim() == 4 else torch.channels_last_3d)
    replaced = copy.deepcopy(layer)
    assert replace_convolutions(replaced, always=True) == [""]
    return layer, replaced


def images(*shape, dtype=torch.half, channels_last=True):
    x = torch.randn(shape, device=DEVICE, dtype=dtype)
    return (x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x).requires_grad_()


def stem():
    return nn.Conv2d(3, 64, 7, stride=2, padding=3)


def results(layer, x, forward=None):
    y = (layer if forward is None else forward)(x)
    torch.manual_seed(1)
    return [y, *torch.autograd.grad(y, [x, *layer.parameters()], torch.empty_like(y).copy_(torch.randn(y.shape)))]


class Layers(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        torch_plans._plans.cache_clear()
        torch_race._wins.clear()
        torch.compiler.reset()
        self.runs = self.enterContext(mock.patch.object(torch_plans.registry, "run", wraps=torch_plans.registry.run))

    def assert_close(self, ours, theirs):
        for own, other in zip(ours, theirs, strict=True):
            torch.testing.assert_close(own, other, rtol=0, atol=1e-2 * other.abs().max().item())

    def test_each_rank_and_layout_matches(self):
        for layer, shape, channels_last in [
            (stem(), (2, 3, 33, 30), True),
            (stem(), (2, 3, 33, 30), False),
            (nn.Conv1d(1, 16, 9, stride=4, bias=False), (3, 1, 100), False),
            (nn.Conv2d(4, 10, (3, 5), dilation=(2, 1), padding="same"), (1, 4, 12, 11), True),
            (nn.Conv3d(2, 8, 3, padding=(1, 0, 1)), (1, 2, 4, 7, 6), True),
        ]:
            with self.subTest(layer=layer, channels_last=channels_last):
                self.runs.reset_mock()
                original, replaced = pair(layer, channels_last=channels_last)
                x = images(*shape, channels_last=channels_last)
                ours, theirs = results(replaced, x), results(original, x)
                self.assertEqual(ours[0].stride(1) == 1, channels_last)
                self.assert_close(ours, theirs)
                self.assertTrue(self.runs.called)

    def test_only_eligible_layers_change_and_keep_their_state(self):
        model = nn.Sequential(
            stem(),
            nn.Conv2d(64, 8, 3),
            nn.Conv2d(8, 8, 3, groups=2),
            nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect"),
            nn.Conv2d(8, 8, 4, padding="same"),
        )
        keys, weight = list(model.state_dict()), model[0].weight
        self.assertEqual(replace_convolutions(model), ["0"])
        self.assertEqual(list(model.state_dict()), keys)
        self.assertIs(model[0].weight, weight)
        torch.save(model, saved := io.BytesIO())
        self.assertIs(type(torch.load(io.BytesIO(saved.getvalue()), weights_only=False)[0]), type(model[0]))

    def test_what_the_library_lacks_is_left_to_pytorch(self):
        original, replaced = pair(stem(), torch.double)
        x = images(1, 3, 9, 9, dtype=torch.double)
        self.assert_close(results(replaced, x), results(original, x))
        original, replaced = pair(stem())
        for x in images(1, 3, 18, 18)[..., ::2], images(1, 3, 9, 9)[0]:
            self.assert_close([replaced(x)], [original(x)])
        self.assertEqual(replaced(images(0, 3, 9, 9)).shape, (0, 64, 5, 5))
        self.assertFalse(self.runs.called)
        for wrong in images(1, 4, 9, 9), images(1, 3, 9, 9, dtype=torch.float):
            self.assertRaises(RuntimeError, replaced, wrong)

    def test_only_a_small_call_that_needs_autograd_autocast_or_the_dispatcher_is_left_to_pytorch(self):
        self.enterContext(mock.patch.object(torch_race, "is_faster", return_value=True))
        layer, _ = pair(stem())
        replace_convolutions(layer)
        x = images(1, 3, 32, 32)
        layer(x)
        with torch.no_grad():
            torch.autocast(DEVICE, torch.half)(layer)(x)
            torch.compile(layer, fullgraph=True, backend="eager")(x)
            self.assertFalse(self.runs.called)
            layer(x)
        self.assertEqual(self.runs.call_count, 1)
        layer(images(32, 3, 224, 224))
        self.assertEqual(self.runs.call_count, 2)

    def racing(self, ours, theirs):
        """A layer with no thresholds whose races, which do run, take these times."""
        times, seconds = itertools.cycle([ours, theirs]), torch_race._seconds
        timed = mock.patch.object(torch_race, "_seconds", side_effect=lambda call: seconds(call) and next(times))
        self.timed = self.enterContext(timed)
        original, replaced = pair(stem())
        replaced.always = False
        return original, replaced

    def test_each_pass_is_timed_once_and_the_faster_kept(self):
        for width, ours, runs in (9, 1, 3), (10, 3, 0):
            original, replaced = self.racing(ours, 2)
            x = images(1, 3, 9, width)
            results(replaced, x)
            self.runs.reset_mock()
            self.timed.reset_mock()
            self.assert_close(results(replaced, x), results(original, x))
            self.assertEqual(self.runs.call_count, runs)
            self.assertFalse(self.timed.called)

    def test_ever_new_sizes_are_not_each_timed(self):
        _, replaced = self.racing(1, 2)
        for width in range(7, 20):
            self.runs.reset_mock()
            replaced(images(1, 3, 7, width))
        self.assertEqual((self.timed.call_count, self.runs.call_count), (2 * 8, 1))

    def test_nothing_is_timed_where_results_must_repeat(self):
        _, replaced = self.racing(1, 2)
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            replaced(images(1, 3, 9, 9))
        self.assertFalse(self.timed.called or self.runs.called)

    def test_a_refusal_holds_only_for_its_kind_of_input(self):
        _, layer = pair(stem(), torch.double)
        layer(images(1, 3, 9, 9, dtype=torch.double))
        layer.half()(images(0, 3, 9, 9))
        self.assertFalse(self.runs.called)
        layer(images(1, 3, 9, 9))
        self.assertTrue(self.runs.called)

    def test_changed_settings_are_followed(self):
        x = images(1, 3, 9, 9)
        for name, value in ("stride", (1, 1)), ("stride", 1), ("padding", [1, 2]), ("padding_mode", "circular"):
            with self.subTest(name=name, value=value):
                original, replaced = pair(stem())
                setattr(original, name, value)
                setattr(replaced, name, value)
                self.assert_close([replaced(x)], [original(x)])

    def test_a_pruned_weight_is_followed(self):
        original, replaced = (prune.ln_structured(layer, "weight", 0.5, n=1, dim=0) for layer in pair(stem()))
        x = images(1, 3, 9, 9)
        self.assert_close(results(replaced, x), results(original, x))
        self.assertTrue(self.runs.called)

    def test_tracers_and_transforms_see_pytorchs_op(self):
        original, replaced = pair(stem())
        x = images(2, 3, 9, 9).detach()
        for forward in (
            torch.fx.symbolic_trace(nn.Sequential(replaced)),
            torch.jit.trace(replaced, x, check_trace=False),
            torch.jit.script(replaced),
            torch.func.vmap(replaced),
        ):
            self.assert_close([forward(x)], [original(x)])
        self.assertFalse(self.runs.called)

    def test_saved_tensors_may_come_back_in_another_layout(self):
        original, replaced = pair(stem())
        x = images(2, 3, 9, 9)
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().contiguous(), lambda saved: saved):
            ours = results(replaced, x)
        self.assert_close(ours, results(original, x))

    def test_batched_gradients(self):
        x, dy = images(1, 3, 9, 9), torch.randn(2, 1, 64, 5, 5, device=DEVICE, dtype=torch.half)
        theirs, ours = (torch.autograd.grad(layer(x), x, dy, is_grads_batched=True) for layer in pair(stem()))
        self.assert_close(ours, theirs)

    def test_gradient_of_a_sum_and_second_gradient(self):
        def gradients(layer):
            (first,) = torch.autograd.grad(layer(x).sum(), layer.weight)
            (dx,) = torch.autograd.grad(layer(x).square().mean(), x, create_graph=True)
            return first, *torch.autograd.grad(dx.sum(), layer.weight)

        x = images(1, 3, 12, 12)
        original, replaced = pair(stem())
        self.assert_close(gradients(replaced), gradients(original))

    def test_autocast(self):
        original, replaced = pair(stem(), torch.float)
        x = images(2, 3, 20, 20, dtype=torch.float)
        cast = torch.autocast(DEVICE, torch.half)
        self.assert_close(results(replaced, x, cast(replaced)), results(original, x, cast(original)))
        self.assertTrue(self.runs.called)

    def test_compile(self):
        original, replaced = pair(stem())
        compiled = torch.compile(replaced, fullgraph=True)
        for batch in 2, 3:
            x = images(batch, 3, 10 * batch, 20)
            self.assert_close(results(replaced, x, compiled), results(original, x))
        self.assertTrue(self.runs.called)

    def test_a_compiled_layer_is_timed_too(self):
        original, replaced = self.racing(3, 2)
        x = images(1, 3, 9, 9)
        self.assert_close(results(replaced, x, torch.compile(replaced, fullgraph=True)), results(original, x))
        self.assertTrue(self.timed.called)

    def test_compile_keeps_pytorchs_op_where_there_is_no_kernel(self):
        graphs = []
        _, replaced = pair(stem(), torch.double)
        compiled = torch.compile(replaced, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
        compiled(images(1, 3, 9, 9, dtype=torch.double))
        self.assertIn("conv2d", graphs[0].code)

    def test_cuda_graph_on_a_side_stream(self):
        original, replaced = pair(stem())
        x = images(2, 3, 20, 20).detach()
        graph = torch.cuda.CUDAGraph()
        with torch.no_grad(), torch.cuda.graph(graph):
            y = replaced(x)
        x.normal_()
        graph.replay()
        self.assert_close([y], [original(x)])
        self.assertTrue(self.runs.called)


if __name__ == "__main__":
    unittest.main()
