"""Runs CUTLASS's generator.py with the given flags and prints each operation that it selects, as a line of JSON.

A line is shaped like tilegen's manifest entry, and holds only what the operation object holds.
"""

import json
import re
import runpy
import sys

from cutlass_library import (
    conv2d_operation,
    conv3d_operation,
    gemm_operation,
    library,
    rank_2k_operation,
    rank_k_operation,
    symm_operation,
    trmm_operation,
)


def snake_case(member):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", member.name).lower()


def operand(tensor):
    layout = library.ShortLayoutTypeNames[tensor.layout]
    return {
        "element": tensor.element.name,
        "layout": layout,
        "alignment": tensor.alignment,
    }


def conjugated(tensor):
    return tensor.complex_transform == library.ComplexTransform.conj


def describe(op):
    tile, instruction = op.tile_description, op.tile_description.math_instruction
    entry = {
        "name": op.procedural_name(),
        "operation": library.OperationKindNames[op.operation_kind],
        "a": operand(op.A),
        "b": operand(getattr(op, "B", op.A)),
        "c": operand(op.C),
        "accumulator": getattr(op, "accumulator_type", lambda: instruction.element_accumulator)().name,
        "tile": tile.threadblock_shape,
        "arch_tag": op.arch,
        "stages": tile.stages,
        "warps": tile.warp_count,
        "instruction": {
            "class": library.OpcodeClassNames[instruction.opcode_class],
            "shape": instruction.instruction_shape,
            "a": instruction.element_a.name,
            "b": instruction.element_b.name,
            "operation": instruction.math_operation.name,
        },
    }
    if hasattr(op, "conv_kind"):
        entry["conv_kind"] = library.ConvKindNames[op.conv_kind]
    return entry | (describe_3x(op) if getattr(op, "is_3x", False) else describe_2x(op))


def describe_3x(op):
    is_gemm = op.operation_kind == library.OperationKind.Gemm
    return {
        "api": "3.x",
        "d": operand(op.D),
        "tile": op.get_collective_tile_shape() if is_gemm else op.tile_description.tile_shape,
        "cluster": op.tile_description.cluster_shape,
        "scalar": (op.element_epilogue if is_gemm else op.element_compute).name,
        "grouped": is_gemm and library.is_grouped(op.gemm_kind) or None,
        "moe": is_gemm and "Moe" in op.gemm_kind.name or None,
        "conjugate": [conjugated(op.A), conjugated(op.B)] if conjugated(op.A) or conjugated(op.B) else None,
        "schedule": schedule(op),
        "scaling": scaling(op) if is_gemm else None,
    }


def first_word(member, words, otherwise=None):
    """Our word for the first of these parts that an enum member's name holds."""
    return next((word for part, word in words.items() if part in member.name), otherwise)


MAINLOOPS = {
    "Auto": "auto",
    "MixedTmaCpAsync": "tma_and_cp_async",
    "CpAsync": "cp_async",
    "FastFP32": "fast_f32",
    "FastAccum": "fast_accum",
    "Mxf8f6f4": "mxf8f6f4",
}
MAINLOOPS |= {"Vs32": "mxf4", "Mxf4": "mxf4", "Nvf4": "nvf4"}
TEAMS = {
    "SparseTmaWarpSpecializedCooperativeSm120": "plain",
    "1Sm": "1sm",
    "2Sm": "2sm",
}
TEAMS |= {"Pingpong": "pingpong", "Cooperative": "cooperative"}
STORES = {"Auto": "auto", "NoSmem": "direct", "Transposed": "transposed", "Tma": "tma"}
PREFETCHES = {"DisablePrefetch": "off", "TmaPrefetch": "tma"}


def without_none(fields):
    return {key: value for key, value in fields.items() if value is not None}


def schedule(op):
    return without_none(
        {
            "mainloop": first_word(
                op.kernel_schedule, MAINLOOPS, "tma" if "Tma" in op.kernel_schedule.name else "cp_async"
            ),
            "team": first_word(op.kernel_schedule, TEAMS, "plain"),
            "epilogue": first_word(op.epilogue_schedule, STORES),
            "stream_k": first_word(op.tile_scheduler, {"StreamK": True}),
            "prefetch": first_word(op.kernel_schedule, PREFETCHES),
            "reuses_b": first_word(op.kernel_schedule, {"WithBreuse": True, "WithoutBreuse": False}),
        }
    )


def scaling(op):
    if library.is_blockwise(op.gemm_kind):
        return {
            "kind": "blockwise",
            "block": [
                op.ScaleFactorMVecSize,
                op.ScaleFactorNVecSize,
                op.ScaleFactorKVecSize,
            ],
        }
    if library.is_block_scaled(op.gemm_kind):
        factor, layout = op.ScaleFactorD.element.name, library.ShortLayoutTypeNames.get(op.ScaleFactorD.layout)
        return without_none(
            {
                "kind": "block_scaled",
                "factor": op.ScaleFactorA.name,
                "output_vector": op.ScaleFactorVectorSize,
                "output_factor": None if factor in ("void", "ue8m0") else factor,
                "output_layout": None if layout == "t" else layout,
            }
        )
    if op.mixed_input_mode:
        widening = op.mixed_input_mode_name().split("_")[1]
        return {
            "kind": "mixed_input",
            "widening": widening,
            "shuffled": op.mixed_input_shuffle,
        }
    return None


def describe_2x(op):
    return form(op) | {
        "api": "2.x",
        "scalar": op.element_epilogue.name,
        "epilogue": snake_case(op.epilogue_functor),
        "swizzle": snake_case(op.swizzling_functor),
    }


def form(op):
    """The fields that only some 2.x operations have."""
    kind, tile = op.operation_kind.name, op.tile_description
    hermitian = getattr(op, "blas_mode", None) == library.BlasMode.hermitian
    if kind.startswith("Conv"):
        grouping = snake_case(getattr(op, "group_mode", library.GroupMode.NoneGroup)).removeprefix("none_group")
        if grouping == "depthwise":
            steps = {"stride": tile.stride[0], "dilation": tile.dilation[0]}
            return {
                "form": "depthwise",
                "steps": steps if op.stride_support.name == "Fixed" else None,
            }
        return {
            "form": "implicit_gemm",
            "iterator": snake_case(op.iterator_algorithm),
            "stride_support": snake_case(op.stride_support),
            "grouping": grouping or "none",
        }
    if kind == "Gemm":
        conjugate = [conjugated(op.A), conjugated(op.B)]
        return {
            "Universal": {"form": "gemm", "conjugate": conjugate},
            "Sparse": {"form": "sparse_gemm"},
            "Grouped": {"form": "grouped_gemm"},
            "PlanarComplex": {
                "form": "planar_complex",
                "conjugate": conjugate,
                "array": False,
            },
            "PlanarComplexArray": {
                "form": "planar_complex",
                "conjugate": conjugate,
                "array": True,
            },
        }[op.gemm_kind.name]
    if kind.startswith("Rank"):
        return {
            "form": "rank_update",
            "fill": snake_case(op.C.fill_mode),
            "hermitian": hermitian,
        }
    triangle = {"side": snake_case(op.A.side_mode), "fill": snake_case(op.A.fill_mode)}
    if kind == "Trmm":
        unit = op.A.diag_type == library.DiagType.Unit
        return triangle | {
            "form": "trmm",
            "unit_diagonal": unit,
            "conjugate_a": conjugated(op.A),
        }
    return triangle | {"form": "symm", "hermitian": hermitian}


def cpp(op):
    """The C++ that generator.py writes for an operation."""
    emitter = {
        "Conv2d": conv2d_operation.EmitConv2dInstance,
        "Conv3d": conv3d_operation.EmitConv3dInstance,
        "RankK": rank_k_operation.EmitRankKUniversalInstance,
        "Rank2K": rank_2k_operation.EmitRank2KUniversalInstance,
        "Trmm": trmm_operation.EmitTrmmUniversalInstance,
        "Symm": symm_operation.EmitSymmUniversalInstance,
    }.get(op.operation_kind.name)
    return (emitter or gemm_operation.EmitGemmConfigurationLibrary("", "").instance_emitter[op.gemm_kind])().emit(op)


def with_cpp(ops):
    return ({"name": op.procedural_name(), "cpp": cpp(op)} for op in ops)


def variety(op):
    """What the schedule tags in a 3.x GEMM's C++ depend on."""
    return op.arch, op.gemm_kind, op.kernel_schedule, op.epilogue_schedule, op.get_collective_tile_shape()[1] == 256


def varieties(ops):
    gemms = (op for op in ops if op.procedural_name().startswith("cutlass3x") and hasattr(op, "gemm_kind"))
    return with_cpp({variety(op): op for op in gemms}.values())


MODES = {
    "names": lambda ops: (op.procedural_name() for op in ops),
    "fields": lambda ops: map(describe, ops),
    "cpp": with_cpp,
    "varieties": varieties,
}


def main():
    answer = MODES[sys.argv.pop(1)]
    # generator.py lacks this limit, and lists kernels that cannot start there.
    library.SharedMemPerCC.update({120: 99, 121: 99})
    sys.argv += ["--generator-target", "none", "--log-level", "ERROR"]
    manifest = runpy.run_module("cutlass_library.generator", run_name="__main__")["manifest"]
    for line in answer(manifest.operations_by_name.values()):
        print(json.dumps(line))


main()
