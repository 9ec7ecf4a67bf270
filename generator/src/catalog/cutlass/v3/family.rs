//! A cross product of instances that multiply the same types, and the values along its axes.

use tilegen_manifest::{
    ConvKind, DataType, Layout,
    cutlass::{
        OpcodeClass, Release,
        v3::{Mainloop, Scaling, Schedule, Store, Team},
    },
};

use crate::catalog::cutlass::releases::OLDEST;

/// The width of the accesses that the tensor memory accelerator needs.
pub const VECTOR_BITS: u32 = 128;

/// Every choice of one output, tile, cluster, layout and schedule that `admits` lets through.
pub struct Family<'a> {
    /// The first release that has it.
    pub since: Release,
    pub arch_tag: u32,
    pub kind: Kind,
    pub inputs: Inputs,
    pub outputs: &'a [Output],
    pub tiles: &'a [Tile],
    /// Blocks along M and N.
    pub clusters: &'a [[u32; 2]],
    pub layouts: &'a [Layouts],
    pub schedules: &'a [Schedule],
    pub warps: [u32; 3],
    pub admits: &'a dyn Fn(&Choice) -> bool,
}

/// One point of a family.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub output: &'a Output,
    pub tile: &'a Tile,
    pub cluster: [u32; 2],
    pub layouts: &'a Layouts,
    pub schedule: Schedule,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gemm,
    GroupedGemm,
    SparseGemm,
    /// Experts that share N and K, each with its own number of tokens.
    MoeGemm,
    Conv(ConvKind),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Inputs {
    pub a: DataType,
    pub b: DataType,
    pub accumulator: DataType,
    /// The part of the scaling that all outputs share.
    pub scaling: Option<Scaling>,
}

#[derive(Clone, Copy)]
pub struct Output {
    pub c: DataType,
    pub d: DataType,
    /// The type of alpha and beta.
    pub scalar: DataType,
    pub alignment: u32,
    /// How many elements of `d` share a scale factor, if it has any.
    pub vector: Option<u32>,
    /// The type and layout of those scale factors.
    pub factor: DataType,
    pub factor_layout: Layout,
    /// The first release in which its families have it.
    pub since: Release,
}

#[derive(Clone, Copy)]
pub struct Tile {
    pub shape: [u32; 3],
    /// Zeros where the builder chooses.
    pub instruction: [u32; 3],
}

#[derive(Clone, Copy)]
pub struct Layouts {
    /// Of `a`, of `b`, and of both `c` and `d`.
    pub of: [Layout; 3],
    /// Of `a` and `b`.
    pub alignments: [u32; 2],
    pub conjugate: [bool; 2],
}

impl Family<'_> {
    pub fn opcode_class(&self) -> OpcodeClass {
        match (self.kind, self.inputs.scaling) {
            (Kind::SparseGemm, Some(Scaling::BlockScaled { .. })) => OpcodeClass::BlockScaledSparseTensorOp,
            (Kind::SparseGemm, _) => OpcodeClass::SparseTensorOp,
            (_, Some(Scaling::BlockScaled { .. })) => OpcodeClass::BlockScaledTensorOp,
            _ => OpcodeClass::TensorOp,
        }
    }

    /// What a GEMM rounds its inputs to for the instruction.
    pub fn rounding(&self) -> Option<DataType> {
        match (self.kind, self.inputs.a) {
            (Kind::Conv(_), _) => None,
            (_, DataType::Cf32) if self.schedules[0].mainloop == Mainloop::FastF32 => Some(DataType::Cbf16),
            (_, DataType::F32 | DataType::Cf32) => Some(DataType::Tf32),
            _ => None,
        }
    }
}

impl Inputs {
    pub const fn new(a: DataType, b: DataType, accumulator: DataType) -> Self {
        Self { a, b, accumulator, scaling: None }
    }

    /// Each of `types` times each, summed in `f32`.
    pub fn pairs(types: &[DataType]) -> impl Iterator<Item = Self> {
        itertools::iproduct!(types, types).map(|(&a, &b)| Self::new(a, b, DataType::F32))
    }

    pub const fn scaled(self, scaling: Scaling) -> Self {
        Self { scaling: Some(scaling), ..self }
    }

    pub const fn block_scaled(self, factor: DataType) -> Self {
        self.scaled(Scaling::BlockScaled { factor, output_vector: None, output_factor: None, output_layout: None })
    }

    /// The K of a dense Hopper or Blackwell instruction, which always spans 32 bytes of the wider operand.
    pub fn instruction_depth(self) -> u32 {
        256 / self.a.bits().max(self.b.bits()).max(8)
    }

    /// With and without a source, in the accumulator's type and in the inputs'.
    pub fn wide_and_narrow_outputs(self) -> Vec<Output> {
        let Self { a, accumulator, .. } = self;
        let types = if a == accumulator { vec![a] } else { vec![accumulator, a] };
        let outputs = itertools::iproduct!(types, [true, false]);
        outputs
            .map(|(d, read)| Output::new(if read { d } else { DataType::Void }, d).computed_in(accumulator))
            .collect()
    }
}

impl Output {
    /// Computed in `f32`, and aligned for the tensor memory accelerator.
    pub const fn new(c: DataType, d: DataType) -> Self {
        let (factor, factor_layout) = (DataType::Ue8m0, Layout::RowMajor);
        Self {
            c,
            d,
            scalar: DataType::F32,
            alignment: tma_alignment(d),
            vector: None,
            factor,
            factor_layout,
            since: OLDEST,
        }
    }

    pub const fn since(self, since: Release) -> Self {
        Self { since, ..self }
    }

    pub const fn computed_in(self, scalar: DataType) -> Self {
        Self { scalar, ..self }
    }

    pub const fn scaled_every(self, vector: u32) -> Self {
        Self { vector: Some(vector), ..self }
    }

    pub const fn aligned(self, alignment: u32) -> Self {
        Self { alignment, ..self }
    }
}

impl Layouts {
    /// A sparse `a` is stored at half its length along K, so rows of it need twice the alignment.
    pub fn new(kind: Kind, of: [Layout; 3], [a, b]: [u32; 2]) -> Self {
        let halved = kind == Kind::SparseGemm && of[0] == Layout::RowMajor;
        Self { of, alignments: [if halved { 2 * a } else { a }, b], conjugate: [false; 2] }
    }
}

/// The elements in an access of the tensor memory accelerator. It unpacks floats narrower than a byte 128 at a time.
pub const fn tma_alignment(element: DataType) -> u32 {
    use DataType::*;
    match element {
        F6 | F4 | E2m3 | E3m2 | E2m1 => 128,
        _ => VECTOR_BITS / element.bits(),
    }
}

pub const fn schedule(mainloop: Mainloop, team: Team, epilogue: Store) -> Schedule {
    Schedule { mainloop, team, epilogue, stream_k: false, prefetch: None, reuses_b: None }
}

/// The schedule under the default tile scheduler and under stream-K.
pub const fn both_schedulers(schedule: Schedule) -> [Schedule; 2] {
    [schedule, Schedule { stream_k: true, ..schedule }]
}

/// The layouts of matrices, by the letters in names: `n` is column-major and `t` row-major.
pub mod matrices {
    use tilegen_manifest::Layout::{self, ColumnMajor as N, RowMajor as T};

    pub const NNN: [Layout; 3] = [N, N, N];
    pub const NNT: [Layout; 3] = [N, N, T];
    pub const NTN: [Layout; 3] = [N, T, N];
    pub const TTN: [Layout; 3] = [T, T, N];
    pub const TNN: [Layout; 3] = [T, N, N];
    pub const TNT: [Layout; 3] = [T, N, T];
    pub const NTT: [Layout; 3] = [N, T, T];
    pub const ANY_INPUTS: &[[Layout; 3]] = &[NNN, NTN, TNN, TTN];
    pub const ANY: &[[Layout; 3]] = &[NNN, NTN, TNN, TTN, NNT, NTT, TNT, [T, T, T]];
}
