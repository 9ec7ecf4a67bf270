//! The words that the tables are written in.

use tilegen_manifest::{
    DataType,
    cutlass::{MathOperation, OpcodeClass, Release},
};

use crate::catalog::cutlass::Support;

/// Kernels that share an instruction shape and tiles: maths x outputs x kinds x alignments x tiles.
#[derive(Clone, Copy, Debug)]
pub struct Family<'a> {
    /// The first and the last compute capability, times ten. The first is also the instances' architecture tag.
    pub architectures: [u32; 2],
    /// A later last one, and the first release that has it.
    pub extended: Option<(u32, Release)>,
    /// The first CUDA version, major and minor.
    pub cuda: [u32; 2],
    /// An M of 1 stands for the ordinary cores.
    pub instruction: [u32; 3],
    pub maths: &'a [Math],
    pub outputs: &'a [Output],
    pub kinds: &'a [Kind<'a>],
    pub order: Order,
    /// Of A, in elements. B's accesses have as many bytes.
    pub alignments: &'a [u32],
    pub tiles: &'a [Tile],
    /// The output's alignment for every tile.
    pub output_alignment: Option<u32>,
    /// Otherwise this gives it for a tile and an output type, or leaves it to follow A's.
    pub alignment_rule: fn(Tile, DataType) -> Option<u32>,
    /// Whether its first tile and alignment are made when there is no filter.
    pub in_default_set: bool,
}

/// The last architecture of a family that every later GPU runs.
pub const ONWARD: u32 = u32::MAX;

impl<'a> Family<'a> {
    /// What a row of the tables leaves unsaid.
    pub const BASE: Self = Self {
        architectures: [50, ONWARD],
        extended: None,
        cuda: [0, 0],
        instruction: [1, 1, 1],
        maths: &[],
        outputs: &[Output::Accumulator],
        kinds: &[Kind::Gemm],
        order: Order::Any,
        alignments: &[1],
        tiles: &[],
        output_alignment: None,
        alignment_rule: |_, _| None,
        in_default_set: true,
    };

    pub fn alignments_of(&self, kind: Kind<'a>) -> &'a [u32] {
        match kind {
            Kind::FixedChannels(channels) | Kind::FewChannels(channels) => channels,
            Kind::Conv3d => &self.alignments[..1],
            _ => self.alignments,
        }
    }

    pub fn support(&self, release: Release, shared_memory: u32) -> Support {
        let [first, last] = self.architectures;
        let last = self.extended.filter(|&(_, since)| since <= release).map_or(last, |(later, _)| later);
        Support { architectures: [first, last], cuda: self.cuda, shared_memory }
    }

    pub const fn class(&self) -> OpcodeClass {
        if self.instruction[0] == 1 { OpcodeClass::Simt } else { OpcodeClass::TensorOp }
    }
}

/// The operands' types, and what the instruction does with them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Math {
    pub inputs: [DataType; 2],
    /// The inputs as the instruction takes them.
    pub factors: [DataType; 2],
    pub accumulator: DataType,
    pub operation: MathOperation,
}

impl Math {
    pub const fn new(input: DataType, accumulator: DataType) -> Self {
        Self::mixed(input, input, accumulator)
    }

    pub const fn mixed(a: DataType, b: DataType, accumulator: DataType) -> Self {
        Self { inputs: [a, b], factors: [a, b], accumulator, operation: MathOperation::MultiplyAdd }
    }

    pub const fn by(self, operation: MathOperation) -> Self {
        Self { operation, ..self }
    }

    /// Multiplies the inputs as another type.
    pub const fn via(self, factor: DataType) -> Self {
        Self { factors: [factor; 2], ..self }
    }
}

/// The output's type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Accumulator,
    /// That of the wider input.
    Input,
    Exactly(DataType),
}

impl Output {
    pub const fn element(self, math: Math) -> DataType {
        match (self, math.inputs) {
            (Self::Accumulator, _) => math.accumulator,
            (Self::Input, [a, b]) if a.bits() >= b.bits() => a,
            (Self::Input, [_, b]) => b,
            (Self::Exactly(element), _) => element,
        }
    }
}

/// An operation, with all the variants that `variants` gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind<'a> {
    Conv2d,
    /// These two have channel counts in place of the family's alignments.
    FixedChannels(&'a [u32]),
    FewChannels(&'a [u32]),
    Depthwise,
    Conv3d,
    Gemm,
    /// With each of A and B plain and conjugated.
    ConjugateGemm,
    SparseGemm,
    GroupedGemm,
    PlanarComplex,
    RankUpdate,
    Trmm,
    Symm,
}

/// The layouts that an instruction can read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Any,
    /// Both operands are contiguous along the sum, which among convolutions holds for fprop alone.
    KMajor,
    Interleaved32,
    Interleaved64,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tile {
    /// M, N and K.
    pub shape: [u32; 3],
    pub stages: u32,
    /// How many warps divide each of M, N and K.
    pub warps: [u32; 3],
}

pub const fn tile(shape: [u32; 3], stages: u32, warps: [u32; 3]) -> Tile {
    Tile { shape, stages, warps }
}

impl Tile {
    pub fn warp_shape(self) -> [u32; 3] {
        std::array::from_fn(|axis| self.shape[axis] / self.warps[axis])
    }

    /// The output elements that each thread stores in each of the epilogue's eight steps.
    pub fn elements_per_step(self) -> u32 {
        self.shape[0] * self.shape[1] / self.warps.iter().product::<u32>() / 32 / 8
    }

    /// The most elements that a thread can store at once from tensor cores, whose warps store 8 rows at a time.
    pub const fn widest_store(self) -> u32 {
        self.shape[1] / self.warps[1] * 8 / 32 / self.warps[2]
    }
}
