//! The kernels for depthwise and grouped layers: each engine of each algorithm, in each pass.

use rayon::prelude::*;
use tilegen::case::{Case, Recipe, draw};
use tilegen_generator::{Request, problems};
use tilegen_manifest::{Backend, ConvKind, Problem, Tensor};

use super::{check_case, check_named, emulator::Emulator, random_failure};

const HEADER: &str = "name, n, d, h, w, c, k, groups, t, r, s, stride_h, stride_w, pad, dilation, dtype, layout";

/// Runs the first candidate whose name holds the row's, on the row itself and on random cases.
fn check_rows(architecture: &str, conv_kinds: &[ConvKind], rows: &str) {
    let defaults = problems::Defaults { conv_kinds: conv_kinds.to_vec(), ..Default::default() };
    problems::parse(&format!("{HEADER}\n{rows}"), &defaults).unwrap().into_par_iter().for_each(|row| {
        let all = Request {
            problems: vec![row.clone()],
            kernels: format!("_c{}_*{}", row.problem.c, row.name),
            architectures: vec![architecture.parse().unwrap()],
            backends: vec![Backend::Native],
            ..Request::default()
        };
        let first = all.manifest().unwrap_or_else(|error| panic!("{row:?}: {error}")).kernels[0].name.clone();
        let request = Request { kernels: first, ..all };
        let emulator = Emulator::new(&request, request.architectures[0]);
        let recipe = Recipe {
            guard: 0,
            non_finite: !row.problem.input.element.is_integer(),
            ..Recipe::new(Problem { n: 2, ..row.problem }, 1)
        };
        let kernel = &emulator.manifest.kernels[0];
        let compiled = emulator.compile(kernel);
        assert_eq!(compiled.run(&Case::new(recipe), 3), Ok(()), "{}", kernel.name);
        assert_eq!(random_failure(kernel, &compiled), None);
    });
}

const ALL: &[ConvKind] = &[ConvKind::Fprop, ConvKind::Dgrad, ConvKind::Wgrad];

#[test]
fn rolling() {
    check_rows(
        "90a",
        ALL,
        "rolling_fma,            64, 1, 14, 14, 48, 48, 48, 1, 5, 5, 2, 2, 2, 1, f16,  nhwc
         rolling_fma,            64, 3, 9,  12, 6,  12, 6,  3, 3, 3, 1, 1, 2, 2, f32,  nhwc
         rolling_block_diagonal, 64, 1, 12, 12, 40, 40, 5,  1, 3, 3, 1, 1, 1, 1, bf16, nhwc
         rolling_block_diagonal, 64, 1, 8,  8,  48, 48, 2,  1, 1, 3, 1, 2, 0, 1, tf32, nhwc",
    );
}

#[test]
fn planar() {
    check_rows(
        "90a",
        ALL,
        "planar_toeplitz,       64, 1, 21, 27, 6,  6,  6,  1, 5, 5,  2, 2, 2, 1, f16,  nchw
         planar_toeplitz,       64, 1, 16, 24, 16, 16, 16, 1, 9, 13, 1, 1, 4, 1, bf16, nhwc
         planar_fma,            64, 4, 9,  12, 3,  6,  3,  3, 3, 3,  1, 1, 1, 1, f32,  nchw
         planar_block_diagonal, 64, 1, 10, 12, 36, 24, 3,  1, 3, 3,  1, 2, 1, 1, f16,  nchw",
    );
}

#[test]
fn other_types_and_generations() {
    check_rows(
        "80",
        &[ConvKind::Fprop],
        "rolling_fma,           64, 1, 14, 14,  32, 32, 32, 1, 3, 3,   1, 1, 1, 1, s8,   nhwc
         planar_toeplitz,       64, 1, 1,  900, 1,  1,  1,  1, 1, 101, 1, 1, 0, 1, tf32, nchw
         planar_toeplitz,       64, 1, 16, 32,  3,  3,  3,  1, 7, 7,   1, 1, 3, 1, f16,  nhwc
         planar_block_diagonal, 64, 1, 8,  8,   48, 48, 2,  1, 3, 3,   1, 1, 1, 1, tf32, nchw",
    );
    check_rows("70", &[ConvKind::Fprop], "planar_fma, 64, 1, 16, 32, 3, 3, 3, 1, 3, 3, 1, 1, 1, 1, s8, nhwc");
}

#[test]
fn kernels_for_any_number_of_groups() {
    check_named(
        "90a",
        "sm90_f16_*grouped_plain, u8_f16_f16_fprop_grouped_plain, sm90_f16_fprop_depthwise_f3x3_s1x1*nhwc",
    );
}

/// Rows of any shape and type, so that a planner and its kernels must agree on their sizes.
#[test]
fn whatever_the_planners_choose() {
    let any = Request { kernels: "sm90*grouped_plain".to_owned(), ..Request::default() }.manifest().unwrap().kernels;
    let rows = std::env::var("TILEGEN_HOST_CASES").map_or(6, |count| count.parse().unwrap());
    (0..rows).into_par_iter().for_each(|seed| {
        let recipe = draw::recipe(&any[7 * seed as usize % any.len()], seed, 1 << 20).unwrap();
        let Problem { c, k, .. } = recipe.problem;
        let (groups, group) = ([3, 8, 20][seed as usize % 3], [1, 1, 4, 16][seed as usize % 4]);
        let packed = |tensor| Tensor { row_pitch: 0, ..tensor };
        let (input, output) = (packed(recipe.problem.input), packed(recipe.problem.output));
        let [c, k] = [c, k].map(|channels| groups * (1 + (channels - 1) % group));
        check_case(Recipe {
            problem: Problem { groups, c, k, input, output, ..recipe.problem },
            misalignment: [0; 3],
            ..recipe
        });
    });
}
