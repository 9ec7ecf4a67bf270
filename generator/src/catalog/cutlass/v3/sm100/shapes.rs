//! The instruction and cluster shapes of SM100, for one multiprocessor and for a pair.

use itertools::{Itertools, iproduct};
use tilegen_manifest::cutlass::v3::Team;

use crate::catalog::cutlass::v3::levels::{Graded, up_to};

/// A cluster whose shape is given at launch.
const DYNAMIC: [u32; 2] = [0, 0];

/// Graded M and N extents.
#[derive(Clone, Copy)]
pub struct Shapes {
    pub one_sm: Graded<[u32; 2]>,
    pub two_sm: Graded<[u32; 2]>,
    /// The level from which every instruction that the hardware has is made.
    pub every_instruction: Option<u32>,
}

impl Shapes {
    pub const fn new(one_sm: Graded<[u32; 2]>, two_sm: Graded<[u32; 2]>) -> Self {
        Self { one_sm, two_sm, every_instruction: None }
    }

    pub fn at(&self, team: Team, level: u32) -> Vec<[u32; 2]> {
        let (graded, steps) = match team {
            Team::TwoSm => (self.two_sm, [(128, 32), (256, 32)]),
            _ => (self.one_sm, [(64, 8), (128, 16)]),
        };
        if self.every_instruction.is_some_and(|lowest| lowest <= level) {
            iproduct!(steps, 1..=32).map(|((m, step), i)| [m, step * i]).filter(|&[_, n]| n <= 256).collect()
        } else {
            up_to(graded, level).collect_vec()
        }
    }
}

const USUAL_ONE_SM: &[[u32; 2]] = &[[64, 128], [128, 128], [128, 256]];
const USUAL_TWO_SM: &[[u32; 2]] = &[[128, 128], [128, 256], [256, 128], [256, 256]];

pub const HALF_INSTRUCTIONS: Shapes = Shapes {
    one_sm: &[
        (0, USUAL_ONE_SM),
        (2, &[[64, 16], [64, 32], [64, 64], [128, 16], [128, 32], [128, 64]]),
        (3, &[[64, 192], [64, 256], [128, 192]]),
    ],
    two_sm: &[(0, USUAL_TWO_SM), (2, &[[128, 32], [128, 64], [256, 32], [256, 64]]), (3, &[[256, 192]])],
    every_instruction: Some(5),
};

pub const TF32_INSTRUCTIONS: Shapes = Shapes {
    one_sm: &[
        (0, USUAL_ONE_SM),
        (1, &[[64, 64]]),
        (2, &[[64, 16], [64, 32], [128, 16], [128, 32], [128, 64]]),
        (3, &[[64, 192], [64, 256], [128, 192]]),
    ],
    two_sm: &[(0, USUAL_TWO_SM), (1, &[[128, 64], [256, 64]]), (2, &[[128, 32], [256, 32]])],
    every_instruction: Some(5),
};

pub const FP8_INSTRUCTIONS: Shapes = Shapes {
    one_sm: &[
        (0, &[[64, 128], [64, 256], [128, 128], [128, 256]]),
        (2, &[[64, 64], [128, 64]]),
        (3, &[[64, 32], [128, 32]]),
        (4, &[[64, 8], [64, 16], [128, 16]]),
    ],
    two_sm: &[
        (0, &[[256, 128], [256, 256]]),
        (1, &[[128, 128], [128, 256]]),
        (2, &[[128, 64], [256, 32], [256, 64]]),
        (3, &[[128, 32]]),
    ],
    every_instruction: Some(5),
};

pub const INT8_INSTRUCTIONS: Shapes = Shapes::new(&[(0, USUAL_ONE_SM)], &[(0, USUAL_TWO_SM)]);

pub const SPARSE_INSTRUCTIONS: Shapes =
    Shapes::new(&[(0, &[[128, 128], [128, 256]])], &[(0, &[[256, 128], [256, 256]])]);

pub const BLOCK_SCALED_INSTRUCTIONS: Shapes = Shapes::new(
    &[(0, &[[128, 128], [128, 256]]), (1, &[[128, 64], [128, 192]])],
    &[(0, &[[256, 128], [256, 256]]), (1, &[[256, 64], [256, 192]])],
);

pub const EVERY_BLOCK_SCALED_INSTRUCTION: Shapes = Shapes::new(
    &[(0, &[[128, 64], [128, 128], [128, 192], [128, 256]])],
    &[(0, &[[256, 64], [256, 128], [256, 192], [256, 256]])],
);

pub const SPARSE_MX_INSTRUCTIONS: Shapes = Shapes::new(
    &[(0, &[[128, 128], [128, 256]]), (1, &[[128, 192]])],
    &[(0, &[[256, 128], [256, 256]]), (1, &[[256, 192]])],
);

pub const COMPLEX_INSTRUCTIONS: Shapes = Shapes::new(&[(0, &[[128, 64]])], &[(0, &[[256, 64]])]);

pub const RUBIN_INSTRUCTIONS: Shapes = Shapes::new(
    &[
        (0, &[[128, 128], [128, 256]]),
        (2, &[[128, 64]]),
        (3, &[[128, 32]]),
        (4, &[[128, 16]]),
        (5, &[[128, 48], [128, 80], [128, 96], [128, 112], [128, 144], [128, 160]]),
        (5, &[[128, 176], [128, 192], [128, 208], [128, 224], [128, 240]]),
    ],
    &[
        (0, &[[256, 128], [256, 256]]),
        (2, &[[256, 32], [256, 64]]),
        (5, &[[256, 96], [256, 160], [256, 192], [256, 224]]),
    ],
);

pub const ULTRA_INSTRUCTIONS: Shapes =
    Shapes::new(&[(0, &[[128, 128]])], &[(0, &[[256, 128], [256, 192], [256, 256]])]);

pub const CLUSTERS: Shapes = Shapes::new(
    &[
        (0, &[DYNAMIC]),
        (1, &[[1, 1]]),
        (2, &[[1, 2]]),
        (3, &[[1, 4]]),
        (4, &[[4, 4]]),
        (5, &[[2, 1]]),
        (6, &[[2, 2], [4, 1]]),
        (7, &[[2, 4], [4, 2]]),
        (8, &[[1, 8], [8, 1]]),
    ],
    &[(0, &[DYNAMIC]), (1, &[[2, 1]]), (2, &[[2, 2], [4, 1]]), (3, &[[2, 4], [4, 2]]), (4, &[[4, 4]]), (6, &[[8, 1]])],
);

/// For the families with many types, which put off most clusters to level 6.
pub const FEWER_CLUSTERS: Shapes = Shapes::new(
    &[
        (0, &[DYNAMIC]),
        (1, &[[1, 1]]),
        (4, &[[4, 4]]),
        (5, &[[2, 1]]),
        (6, &[[1, 2], [1, 4], [2, 2], [4, 1]]),
        (7, &[[2, 4], [4, 2]]),
        (8, &[[1, 8], [8, 1]]),
    ],
    &[(0, &[DYNAMIC]), (1, &[[2, 1]]), (2, &[[4, 1]]), (4, &[[4, 4]]), (6, &[[2, 2], [2, 4], [4, 2], [8, 1]])],
);

pub const INT8_CLUSTERS: Shapes = Shapes::new(
    &[(0, &[[1, 2], [2, 1], [1, 1], [1, 4], [4, 4], DYNAMIC])],
    &[(0, &[[2, 1], [2, 2], [2, 4], [4, 1], [4, 2], [4, 4], DYNAMIC])],
);

pub const COMPLEX_CLUSTERS: Shapes =
    Shapes { one_sm: &[(0, &[[1, 2], [1, 1], [1, 4], [4, 4], DYNAMIC])], ..INT8_CLUSTERS };

pub const FAST_F32_CLUSTERS: Shapes =
    Shapes::new(&[(0, &[[1, 1], [4, 4], DYNAMIC])], &[(0, &[[2, 1], [4, 4], DYNAMIC])]);

pub const NO_CLUSTERS: Shapes = Shapes::new(&[(0, &[[1, 1]])], &[]);

pub const SPARSE_CLUSTERS: Shapes = Shapes::new(&[(0, &[[4, 4], DYNAMIC])], &[(0, &[[4, 4], DYNAMIC])]);

pub const ULTRA_CLUSTERS: Shapes =
    Shapes::new(&[(0, &[[1, 1], [2, 1], [4, 4], DYNAMIC])], &[(0, &[[2, 1], [4, 1], [4, 4], DYNAMIC])]);
