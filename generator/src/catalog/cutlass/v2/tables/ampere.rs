//! Ampere and Ada, but for double precision on tensor cores.

use tilegen_manifest::{
    DataType::{self, *},
    cutlass::MathOperation::*,
};

use super::{
    super::family::{Family, Kind::*, Math, ONWARD, Order, Output},
    BYTES, COMPLEX, NARROW, NIBBLES, WIDE_AND_NARROW, by_columns, by_rows_and_columns, clamped_by_columns,
    tiles::{self, first},
};

const TF32_FROM_F32: Math = Math::new(F32, F32).via(Tf32);
const FAST_F32: Math = Math::new(F32, F32).by(FastF32);
const COMPLEX_TF32: Math = COMPLEX.via(Tf32);
const COMPLEX_FAST_F32: Math = COMPLEX.by(ComplexFastF32);

const SIMT: Family = Family { architectures: [80, ONWARD], ..Family::BASE };
const HALF: Family = Family {
    cuda: [11, 0],
    instruction: [16, 8, 16],
    maths: &[Math::new(F16, F32), Math::new(F16, F16), Math::new(Bf16, F32)],
    outputs: WIDE_AND_NARROW,
    alignments: &[8, 4, 2],
    tiles: tiles::AMPERE,
    ..SIMT
};
const SINGLE: Family = Family {
    cuda: [11, 0],
    instruction: [16, 8, 8],
    kinds: &[Gemm, Conv2d],
    alignments: &[4, 2, 1],
    tiles: tiles::TF32,
    ..SIMT
};
const SINGLE_BLAS: Family = Family { maths: &[TF32_FROM_F32, FAST_F32], alignments: &[1, 2, 4], ..SINGLE };
const COMPLEX_BLAS: Family = Family { maths: &[COMPLEX_TF32, COMPLEX_FAST_F32], alignments: &[1], ..SINGLE };
const INT8: Family = Family {
    instruction: [16, 8, 32],
    maths: BYTES,
    kinds: &[Gemm, Conv2d],
    order: Order::KMajor,
    alignments: &[16],
    tiles: tiles::INT8,
    alignment_rule: |tile, output| by_rows_and_columns(tile, output).filter(|_| output != S32),
    ..HALF
};
const INT4: Family = Family { instruction: [16, 8, 64], maths: NIBBLES, alignments: &[32], tiles: tiles::INT4, ..INT8 };
const BINARY: Family = Family {
    cuda: [11, 0],
    instruction: [16, 8, 256],
    order: Order::KMajor,
    alignments: &[128],
    tiles: tiles::BINARY,
    ..SIMT
};
const SPARSE: Family = Family { cuda: [11, 1], kinds: &[SparseGemm], ..HALF };
const SPARSE_INT8: Family = Family {
    instruction: [16, 8, 64],
    maths: &[BYTES[0]],
    order: Order::KMajor,
    alignments: &[16],
    tiles: tiles::SPARSE_8_BIT,
    alignment_rule: clamped_by_columns,
    ..SPARSE
};

const fn upcast(a: DataType, b: DataType, accumulator: DataType) -> Math {
    Math::mixed(a, b, accumulator).by(MixedInputUpcast)
}

pub const FAMILIES: &[Family] = &[
    Family { kinds: &[Gemm, Conv2d, FixedChannels(&[4, 8]), Conv3d], ..HALF },
    Family { outputs: &[Output::Accumulator], kinds: &[GroupedGemm], ..HALF },
    Family { kinds: &[PlanarComplex], alignments: &[8], tiles: tiles::AMPERE_PLANAR, ..HALF },
    // Single precision on tensor cores.
    Family { maths: &[Math::new(Tf32, F32)], outputs: WIDE_AND_NARROW, ..SINGLE },
    Family {
        maths: &[TF32_FROM_F32, Math::new(F32, F32).via(F16).by(FastF16), Math::new(F32, F32).via(Bf16).by(FastBf16)],
        ..SINGLE
    },
    Family { maths: &[FAST_F32], tiles: tiles::FAST_F32, ..SINGLE },
    Family { kinds: &[RankUpdate, Symm], tiles: tiles::TF32_SYMMETRIC, ..SINGLE_BLAS },
    Family { kinds: &[Trmm], tiles: tiles::TF32_TRMM, ..SINGLE_BLAS },
    Family { maths: &[COMPLEX_TF32], kinds: &[ConjugateGemm], tiles: tiles::TF32_COMPLEX, ..COMPLEX_BLAS },
    Family { maths: &[COMPLEX_FAST_F32], kinds: &[ConjugateGemm], tiles: tiles::FAST_F32_COMPLEX, ..COMPLEX_BLAS },
    Family { kinds: &[RankUpdate, Symm], tiles: first(3, tiles::TF32_COMPLEX_TRMM), ..COMPLEX_BLAS },
    Family { kinds: &[Trmm], tiles: tiles::TF32_COMPLEX_TRMM, ..COMPLEX_BLAS },
    // Mixed inputs.
    Family {
        maths: &[
            upcast(S8, F16, F32),
            upcast(U8, F16, F32),
            upcast(S8, Bf16, F32),
            upcast(U8, Bf16, F32),
            upcast(S8, F16, F16),
            upcast(U8, F16, F16),
        ],
        order: Order::KMajor,
        alignments: &[16],
        tiles: tiles::UPCAST_A,
        alignment_rule: |tile, output| (output.bits() == 16 && tile.shape[1] <= 32).then_some(4),
        ..HALF
    },
    Family {
        maths: &[
            upcast(F16, S8, F32),
            upcast(F16, U8, F32),
            upcast(Bf16, S8, F32),
            upcast(Bf16, U8, F32),
            upcast(F16, S8, F16),
            upcast(F16, U8, F16),
        ],
        order: Order::KMajor,
        alignments: &[8],
        tiles: tiles::UPCAST_B,
        alignment_rule: |tile, _| (tile.shape[1] <= 32).then_some(4),
        ..HALF
    },
    Family {
        maths: &[upcast(S4, S8, S32)],
        kinds: &[Gemm],
        alignments: &[32],
        tiles: tiles::INT4_UPCAST_A,
        alignment_rule: by_rows_and_columns,
        ..INT8
    },
    Family {
        maths: &[upcast(S8, S4, S32)],
        kinds: &[Gemm],
        tiles: tiles::INT4_UPCAST_B,
        alignment_rule: by_rows_and_columns,
        ..INT8
    },
    // Integers.
    INT8,
    Family { outputs: NARROW, kinds: &[FixedChannels(&[16, 8, 4]), FewChannels(&[16, 8, 4])], ..INT8 },
    Family {
        outputs: NARROW,
        order: Order::Interleaved32,
        tiles: tiles::INT8_INTERLEAVED,
        output_alignment: Some(8),
        ..INT8
    },
    INT4,
    Family {
        outputs: NARROW,
        order: Order::Interleaved64,
        tiles: tiles::INT4_INTERLEAVED,
        output_alignment: Some(16),
        ..INT4
    },
    Family { architectures: [80, 89], maths: &[Math::new(B1, S32).by(XorPopc)], ..BINARY },
    Family { architectures: [80, 90], maths: &[Math::new(B1, S32).by(AndPopc)], ..BINARY },
    // Structured sparsity.
    Family { instruction: [16, 8, 32], alignments: &[8], tiles: tiles::SPARSE_16_BIT, ..SPARSE },
    Family { maths: &[TF32_FROM_F32], alignments: &[4], tiles: tiles::SPARSE_TF32, ..SPARSE },
    SPARSE_INT8,
    Family {
        instruction: [16, 8, 128],
        maths: &[NIBBLES[0]],
        alignments: &[32],
        tiles: tiles::SPARSE_INT4,
        alignment_rule: |tile, output| (output != S32 && tile.shape[1] > 128).then_some(16),
        ..SPARSE_INT8
    },
    // Ordinary cores.
    Family { maths: &[Math::new(F32, F32)], kinds: &[Gemm, Conv2d], tiles: tiles::AMPERE_SIMT, ..SIMT },
    Family { maths: &[Math::new(F64, F64)], tiles: tiles::AMPERE_SIMT_F64, ..SIMT },
    Family { maths: &[COMPLEX], kinds: &[ConjugateGemm], tiles: tiles::AMPERE_SIMT_COMPLEX, ..SIMT },
    // The convolutions of the first tile are among Turing's.
    Family {
        maths: &[COMPLEX],
        kinds: &[Conv2d],
        tiles: tiles::AMPERE_SIMT_COMPLEX.split_at(1).1,
        in_default_set: false,
        ..SIMT
    },
];

/// Every pair of 8-bit floats, with exact and with fast accumulation.
const fn fp8_pairs(accumulator: DataType) -> [Math; 8] {
    let [a, b, c, d] = [
        Math::mixed(E4m3, E4m3, accumulator),
        Math::mixed(E4m3, E5m2, accumulator),
        Math::mixed(E5m2, E4m3, accumulator),
        Math::mixed(E5m2, E5m2, accumulator),
    ];
    [a, b, c, d, a.by(FastAccum), b.by(FastAccum), c.by(FastAccum), d.by(FastAccum)]
}

const FP8: Family = Family {
    architectures: [89, 100],
    extended: Some((107, crate::catalog::cutlass::releases::RUBIN)),
    cuda: [12, 4],
    outputs: &[Output::Exactly(F32), Output::Exactly(Bf16)],
    kinds: &[Conv2d, FixedChannels(&[16, 8, 4])],
    tiles: tiles::FP8,
    alignment_rule: by_rows_and_columns,
    ..INT8
};

// A convolution's name does not give the filter's type, so there is room for one: e4m3.
pub const ADA: &[Family] = &[
    Family { maths: &fp8_pairs(F32), kinds: &[Gemm], ..FP8 },
    Family { maths: &[Math::new(E4m3, F32), Math::mixed(E5m2, E4m3, F32)], ..FP8 },
    Family { cuda: [12, 8], maths: &fp8_pairs(F16), kinds: &[Gemm], ..FP8 },
    Family { cuda: [12, 8], maths: &[Math::new(E4m3, F16), Math::mixed(E5m2, E4m3, F16)], ..FP8 },
    Family {
        architectures: [89, 89],
        cuda: [12, 4],
        maths: &fp8_pairs(F32),
        outputs: &[Output::Accumulator],
        alignment_rule: by_columns,
        ..SPARSE_INT8
    },
];
