//! What the manifest records about an instance of CUTLASS's 3.x API, which collective builders put together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DataType, Layout, Operand, vocabulary::words};

/// A 3.x instance computes `d` from `a`, `b` and `c`, where a `void` `c` is not read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Details {
    pub d: Operand,
    /// The alignments of `c` and `d` that the epilogue is built for, in elements. A TMA epilogue overrides the
    /// operands' own.
    pub epilogue_alignments: [u32; 2],
    /// Blocks per cluster along M, N and K; 0 where the launch chooses.
    pub cluster: [u32; 3],
    /// Whether one launch computes a group of products of different sizes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub grouped: bool,
    /// Whether it computes the products of a mixture of experts, which differ only in their numbers of tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moe: bool,
    /// Whether a complex `a` and `b` are conjugated.
    #[serde(default, skip_serializing_if = "neither")]
    pub conjugate: [bool; 2],
    pub schedule: Schedule,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
}

fn neither(flags: &[bool; 2]) -> bool {
    *flags == [false; 2]
}

/// How an instance divides and overlaps its work. With the architecture, it decides CUTLASS's schedule tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub mainloop: Mainloop,
    pub team: Team,
    pub epilogue: Store,
    /// Whether the tile scheduler is stream-K, and not the kernel's default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stream_k: bool,
    /// How scale factors are prefetched, if not in the default way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<Prefetch>,
    /// In SM107's own main loops: whether a tile is two instructions tall, which share their `b`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reuses_b: Option<bool>,
}

words! {
    /// How the main loop loads and multiplies. All but `cp_async` load with the tensor memory accelerator.
    Mainloop {
        /// The builder chooses.
        Auto = "auto",
        CpAsync = "cp_async",
        Tma = "tma",
        /// The tensor memory accelerator loads the weights, and `cp.async` the tokens.
        TmaAndCpAsync = "tma_and_cp_async",
        /// Each f32 is multiplied as the sum of three bf16.
        FastF32 = "fast_f32",
        /// FP8 sums stay in the tensor core's own precision.
        FastAccum = "fast_accum",
        /// Any 8-, 6- or 4-bit floats, with a scale factor for every 32.
        Mxf8f6f4 = "mxf8f6f4",
        /// 4-bit floats, with a scale factor for every 32.
        Mxf4 = "mxf4",
        /// 4-bit floats, with a scale factor for every 16.
        Nvf4 = "nvf4",
    }
}

words! {
    /// Who multiplies a tile.
    Team {
        /// The main loop's default arrangement of warps.
        Plain = "plain",
        /// Two warp groups, each with a tile of its own, in turns.
        Pingpong = "pingpong",
        /// Two warp groups that share a tile.
        Cooperative = "cooperative",
        OneSm = "1sm",
        /// A pair of multiprocessors.
        TwoSm = "2sm",
    }
}

words! {
    /// How the epilogue writes its tile.
    Store {
        /// The builder chooses.
        Auto = "auto",
        /// From registers to global memory.
        Direct = "direct",
        /// The same, for a main loop that has swapped A and B.
        Transposed = "transposed",
        /// Through shared memory and the tensor memory accelerator.
        Tma = "tma",
    }
}

words! {
    /// The alternatives to a main loop's default prefetch.
    Prefetch {
        Off = "off",
        Tma = "tma",
    }
}

/// How narrow operands are brought to their true size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Scaling {
    /// `a` is widened to the type of `b`.
    MixedInput {
        widening: Widening,
        /// Whether `a` is stored in the order in which threads read it.
        shuffled: bool,
    },
    /// One `f32` scale for each block of this M, N and K.
    Blockwise { block: [u32; 3] },
    /// The tensor core applies scale factors of type `factor` to short vectors of `a` and `b`.
    BlockScaled {
        factor: DataType,
        /// If `d` gets scale factors too: how many of its elements share one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output_vector: Option<u32>,
        /// Their type, if not `ue8m0`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output_factor: Option<DataType>,
        /// Their layout, if not row-major.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output_layout: Option<Layout>,
    },
}

words! {
    /// What follows the conversion of a narrow operand.
    Widening {
        Convert = "cvt",
        Scale = "scl",
        ScaleAndZeroPoint = "sclzr",
    }
}
