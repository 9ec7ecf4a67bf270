//! What the manifest records about a CUTLASS instance.

mod release;
pub mod v2;
pub mod v3;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::release::{ParseReleaseError, Release};
use crate::{DataType, vocabulary::words};

/// The template arguments of an instance, beyond those that every backend's kernels have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Design {
    /// The generation that the instance is written for: 80 stands for `cutlass::arch::Sm80`.
    pub arch_tag: u32,
    pub instruction: Instruction,
    /// The depth of the pipeline, or 0 where CUTLASS chooses it.
    pub stages: u32,
    /// How many warps divide the tile along M, N and K.
    pub warps: [u32; 3],
    /// The type of alpha and beta, in which the epilogue computes.
    pub scalar: DataType,
    /// The first release of CUTLASS that has the instance, if that is later than 4.2.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Release>,
    #[serde(flatten)]
    pub api: Api,
}

/// What only one of CUTLASS's two APIs has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "api")]
pub enum Api {
    #[serde(rename = "2.x")]
    V2(v2::Details),
    #[serde(rename = "3.x")]
    V3(v3::Details),
}

/// The multiply-add in the main loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Instruction {
    pub class: OpcodeClass,
    pub shape: [u32; 3],
    /// The types that it multiplies, which the operands are converted to.
    pub a: DataType,
    pub b: DataType,
    pub operation: MathOperation,
}

words! {
    /// The hardware that an instruction runs on.
    OpcodeClass {
        Simt = "simt",
        TensorOp = "tensorop",
        SparseTensorOp = "sptensorop",
        BlockScaledTensorOp = "bstensorop",
        BlockScaledSparseTensorOp = "bssptensorop",
    }
}

impl OpcodeClass {
    pub const fn is_sparse(self) -> bool {
        matches!(self, Self::SparseTensorOp | Self::BlockScaledSparseTensorOp)
    }
}

words! {
    /// What an instruction does with its operands.
    MathOperation {
        MultiplyAdd = "multiply_add",
        Saturate = "multiply_add_saturate",
        MixedInputUpcast = "multiply_add_mixed_input_upcast",
        FastAccum = "multiply_add_fast_accum",
        FastBf16 = "multiply_add_fast_bf16",
        FastF16 = "multiply_add_fast_f16",
        FastF32 = "multiply_add_fast_f32",
        Complex = "multiply_add_complex",
        ComplexFastF32 = "multiply_add_complex_fast_f32",
        ComplexGaussian = "multiply_add_complex_gaussian",
        XorPopc = "xor_popc",
        AndPopc = "and_popc",
    }
}
