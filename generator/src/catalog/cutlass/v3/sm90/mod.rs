//! Hopper's GEMMs.

mod rules;

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    DataType::{self, *},
    Layout,
    cutlass::{
        Release,
        v3::{Scaling, Widening},
    },
};

use super::{
    expand::Expander,
    family::{Choice, Family, Inputs, Kind, Layouts, Output, Tile, matrices::*, tma_alignment},
    levels::{Graded, Levels, up_to},
};
use crate::catalog::cutlass::releases::OLDEST;
use rules::Rules;

/// The GEMMs of one class of input types.
struct Class {
    inputs: fn() -> Vec<Inputs>,
    outputs: fn(Inputs) -> Vec<Output>,
    layouts: &'static [[Layout; 3]],
    /// The levels of the default set, of a search and of `max`.
    levels: [u32; 3],
    variants: &'static [Variant],
}

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Dense,
    Grouped,
    Sparse(&'static [[Layout; 3]]),
    /// Loads with `cp.async` take smaller alignments than the tensor memory accelerator, but no clusters.
    Unaligned {
        alignments: [u32; 2],
        levels: [u32; 3],
        output_alignment: Option<u32>,
    },
    Blockwise,
    GroupedBlockwise,
    MixedInput,
}
use Variant::*;

const CLASSES: &[Class] = &[
    Class {
        inputs: || vec![Inputs::new(F16, F16, F16), Inputs::new(F16, F16, F32), Inputs::new(Bf16, Bf16, F32)],
        outputs: Inputs::wide_and_narrow_outputs,
        layouts: ANY_INPUTS,
        levels: [100, 131, 9992],
        variants: &[
            Dense,
            Grouped,
            Sparse(ANY_INPUTS),
            Unaligned { alignments: [4, 2], levels: [0, 1, 9992], output_alignment: None },
        ],
    },
    Class {
        inputs: || vec![Inputs::new(Tf32, Tf32, F32), Inputs::new(F32, F32, F32)],
        outputs: |_| vec![Output::new(F32, F32), Output::new(Void, F32)],
        layouts: ANY_INPUTS,
        levels: [120, 121, 9992],
        variants: &[
            Dense,
            Sparse(&[TNN]),
            Unaligned { alignments: [2, 1], levels: [0, 1, 9992], output_alignment: Some(1) },
        ],
    },
    Class {
        inputs: || vec![Inputs::new(S8, S8, S32), Inputs::new(U8, U8, S32)],
        outputs: |inputs| {
            let sums = [S32, Void].map(|c| Output::new(c, S32).computed_in(S32));
            vec![sums[0], sums[1], Output::new(S8, inputs.a)]
        },
        layouts: &[TNN],
        levels: [100, 111, 9992],
        variants: &[
            Dense,
            Sparse(&[TNN]),
            Unaligned { alignments: [8, 4], levels: [0, 11, 9992], output_alignment: None },
        ],
    },
    Class {
        inputs: || Inputs::pairs(&[E4m3, E5m2]).collect(),
        outputs: |_| {
            let types = iproduct!([F32, Bf16, F16, E4m3, E5m2, Void], [F32, Bf16, F16, E4m3, E5m2]);
            types.map(|(c, d)| Output::new(c, d).aligned(1)).collect()
        },
        layouts: &[TNN],
        levels: [20, 121, 9992],
        variants: &[
            Dense,
            Grouped,
            Sparse(&[TNN]),
            Blockwise,
            GroupedBlockwise,
            Unaligned { alignments: [8, 4], levels: [0, 1, 9992], output_alignment: None },
        ],
    },
    Class {
        inputs: mixed_inputs,
        outputs: |inputs| vec![Output::new(inputs.b, inputs.b)],
        layouts: &[TNN],
        levels: [20, 121, 9999],
        variants: &[MixedInput],
    },
];

/// How many instructions make a tile, along M, N and K.
const MULTIPLES: Graded<[u32; 3]> = &[
    (0, &[[2, 1, 4]]),
    (1, &[[1, 1, 4]]),
    (2, &[[4, 1, 4]]),
    (3, &[[2, 2, 4]]),
    (4, &[[1, 1, 8], [2, 1, 8], [4, 1, 8], [2, 2, 8]]),
    (5, &[[1, 1, 16], [2, 1, 16], [4, 1, 16], [2, 2, 16]]),
];

const CLUSTERS: Graded<[u32; 2]> = &[
    (0, &[[1, 2]]),
    (1, &[[2, 1]]),
    (2, &[[1, 1]]),
    (3, &[[2, 2], [1, 4], [4, 1]]),
    (4, &[[2, 4], [4, 2], [1, 8], [8, 1]]),
    (5, &[[4, 4]]),
];

/// From this release, blockwise GEMMs have these inputs, tile and cluster whatever the level.
const AT_EVERY_LEVEL: (Release, Inputs, Tile, [u32; 2]) = (
    Release(4, 3, 0),
    Inputs::new(E5m2, E4m3, F32).scaled(Scaling::Blockwise { block: [1, 128, 128] }),
    Tile { shape: [256, 128, 128], instruction: [128, 128, 32] },
    [1, 2],
);

/// A narrow `a` times a wider `b`, in each way of widening it.
fn mixed_inputs() -> Vec<Inputs> {
    let mixed = |a, b, widening, shuffled| Inputs::new(a, b, F32).scaled(Scaling::MixedInput { widening, shuffled });
    let widenings = [Widening::Convert, Widening::Scale, Widening::ScaleAndZeroPoint];
    iproduct!([E4m3, E5m2, S8, U8, S4, U4, S2, U2], [F16, Bf16], widenings, [false, true])
        .filter(|&(a, _, _, shuffled)| !shuffled || a.bits() >= 4)
        .map(|(a, b, widening, shuffled)| mixed(a, b, widening, shuffled))
        .chain([E4m3, E5m2].map(|b| mixed(S4, b, Widening::Scale, false)))
        .collect()
}

/// The lowest level that has an instruction of this N, if the hardware has one.
fn instruction_level(n: u32, accumulator: DataType) -> Option<u32> {
    match n {
        128 => Some(0),
        256 => Some(1),
        _ if n.is_power_of_two() => Some(2),
        _ => (accumulator != S32 || n == 24 || n.is_multiple_of(16)).then_some(3),
    }
}

fn tiles(inputs: Inputs, levels: Levels) -> Vec<Tile> {
    let has = |&n: &u32| instruction_level(n, inputs.accumulator).is_some_and(|level| level <= levels.instructions);
    iproduct!((8..=256).step_by(8).filter(has), up_to(MULTIPLES, levels.multiples))
        .map(|(width, [m, n, k])| [64 * m, width * n, inputs.instruction_depth() * k])
        .filter(|&[_, n, k]| (16..=256).contains(&n) && k <= 256)
        .sorted()
        .dedup()
        .map(|shape| Tile { shape, instruction: [0; 3] })
        .collect()
}

pub fn enumerate(out: &mut Expander) {
    for class in CLASSES {
        for &variant in class.variants {
            let (kind, cuda) = match variant {
                Dense | Unaligned { .. } | Blockwise => (Kind::Gemm, [12, 0]),
                MixedInput => (Kind::Gemm, [12, 1]),
                Sparse(_) => (Kind::SparseGemm, [12, 2]),
                Grouped | GroupedBlockwise => (Kind::GroupedGemm, [12, 3]),
            };
            if out.aim([90, 90], cuda) {
                (class.inputs)().into_iter().for_each(|inputs| expand(out, class, variant, kind, inputs));
            }
        }
    }
}

fn expand(out: &mut Expander, class: &Class, variant: Variant, kind: Kind, inputs: Inputs) {
    let mut levels = Levels::new(out.scope, class.levels);
    let mut outputs = (class.outputs)(inputs);
    let mut clusters = up_to(CLUSTERS, levels.clusters).collect_vec();
    let mut alignments = vec![[inputs.a, inputs.b].map(tma_alignment)];
    if let Unaligned { alignments: smaller, levels: own, output_alignment } = variant {
        levels = Levels::new(out.scope, own);
        outputs.iter_mut().for_each(|output| output.alignment = output_alignment.unwrap_or(output.alignment));
        clusters = vec![[1, 1]];
        alignments = smaller.map(|alignment| [alignment; 2]).to_vec();
    }
    let layouts = if let Sparse(layouts) = variant { layouts } else { class.layouts };
    let layouts = iproduct!(alignments, layouts).map(|(each, &of)| Layouts::new(kind, of, each)).collect_vec();
    let rules = Rules::new(out.scope, variant, inputs, levels);
    let tiles = tiles(inputs, levels);
    let family = Family {
        since: OLDEST,
        arch_tag: 90,
        kind,
        inputs,
        outputs: &outputs,
        tiles: &tiles,
        clusters: &clusters,
        layouts: &layouts,
        schedules: &rules.schedules(),
        warps: [4, 1, 1],
        admits: &|choice| rules.admit(choice),
    };
    if !matches!(variant, Blockwise | GroupedBlockwise) {
        return out.expand(&family);
    }
    let scaled = |block| inputs.scaled(Scaling::Blockwise { block });
    let (since, listed, tile, cluster) = AT_EVERY_LEVEL;
    let has_listed = since <= out.scope.cutlass_version && scaled([1, 128, 128]) == listed;
    if has_listed {
        out.expand(&Family { inputs: listed, tiles: &[tile], clusters: &[cluster], ..family });
    }
    for &own in &tiles {
        let [m, n, k] = own.shape;
        for inputs in [[1, n, k], [m, n, k], [1, 1, k]].map(scaled) {
            let is_listed = has_listed && inputs == listed && own.shape == tile.shape;
            let admits = |choice: &Choice| rules.admit(choice) && !(is_listed && choice.cluster == cluster);
            out.expand(&Family { inputs, tiles: &[own], admits: &admits, ..family });
        }
    }
}
