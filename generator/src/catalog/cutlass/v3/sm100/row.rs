//! The words that the tables of SM100 and its successors are written in.

use tilegen_manifest::{
    DataType::F32,
    Layout,
    cutlass::{
        Release,
        v3::{Mainloop, Store, Team},
    },
};

use super::{
    rules::Rule,
    shapes::{CLUSTERS, Shapes, TF32_INSTRUCTIONS},
};
use crate::catalog::cutlass::{
    releases::OLDEST,
    v3::family::{Inputs, Kind, Output, matrices::ANY},
};

pub struct Row {
    /// The first release that has it.
    pub since: Release,
    pub kinds: &'static [Kind],
    pub teams: &'static [Team],
    pub reach: Reach,
    /// Whether it needs the s8 instructions, which some targets lack.
    pub integer: bool,
    pub cuda: [u32; 2],
    /// The level unless the user gives one.
    pub level: u32,
    pub inputs: fn(&Context) -> Vec<Inputs>,
    pub outputs: fn(Inputs) -> Vec<Output>,
    pub layouts: &'static [[Layout; 3]],
    /// Which of `a` and `b` are conjugated.
    pub conjugates: &'static [[bool; 2]],
    /// Those of `a` and `b`, in place of the tensor memory accelerator's.
    pub input_alignments: Option<Alignments>,
    /// In place of each output's own.
    pub output_alignment: Option<u32>,
    pub instructions: Shapes,
    /// The K of the instruction and of the tile, where they are not the usual 32 and 128 bytes.
    pub depths: Option<[u32; 2]>,
    pub clusters: Shapes,
    /// From which release the default set has every cluster, and not just the first.
    pub every_cluster: Option<Release>,
    pub mainloops: &'static [Mainloop],
    /// SM107's own main loops come with and without reuse of `b`.
    pub reuses_b: &'static [Option<bool>],
    pub epilogues: &'static [Store],
    pub stream_k: bool,
    pub blockwise: bool,
    pub rules: &'static [Rule],
}

/// Each pair makes kernels of its own.
type Alignments = fn(Inputs) -> Vec<[u32; 2]>;

/// The architectures that a row is made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// From SM100 to Thor.
    Generation,
    /// The same, but a request with SM107 gets it for SM107 alone, under that name.
    GenerationOrRubin,
    Only(u32),
}

/// What a row's types may depend on.
pub struct Context {
    pub kind: Kind,
    pub variety: u32,
    pub cuda: [u32; 2],
    /// Whether SM107 is requested, in a release that has it.
    pub rubin: bool,
}

/// What a row leaves unsaid.
pub const BASE: Row = Row {
    since: OLDEST,
    kinds: &[Kind::Gemm],
    teams: &[Team::OneSm, Team::TwoSm],
    reach: Reach::Generation,
    integer: false,
    cuda: [12, 8],
    level: 490,
    inputs: |_| vec![Inputs::new(F32, F32, F32)],
    outputs: Inputs::wide_and_narrow_outputs,
    layouts: ANY,
    conjugates: &[[false; 2]],
    input_alignments: None,
    output_alignment: None,
    instructions: TF32_INSTRUCTIONS,
    depths: None,
    clusters: CLUSTERS,
    every_cluster: None,
    mainloops: &[Mainloop::Tma],
    reuses_b: &[None],
    epilogues: &[Store::Tma],
    stream_k: true,
    blockwise: false,
    rules: &[],
};
