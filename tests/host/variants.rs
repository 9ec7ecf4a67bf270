//! The variants of the algorithms that only some layers get.

use super::*;

/// Each row's kernel, whose name must have `mark`, runs on the row, on one a pixel wider and misaligned, and at random.
fn check_variant(architecture: &str, mark: &str, csv: &str) {
    let architecture = architecture.parse().unwrap();
    problems::parse(csv, &Default::default()).unwrap().into_par_iter().for_each(|row| {
        let plain = Recipe { guard: 0, non_finite: true, ..Recipe::new(row.problem, 1) };
        let bytes = |tensor: Tensor| u64::from(tensor.element.bits() / 8);
        let mut odd = Recipe { misalignment: [bytes(row.problem.input), 0, bytes(row.problem.output)], ..plain };
        odd.problem.input_size[2] += 1;
        let request = Request { problems: vec![row], architectures: vec![architecture], ..Request::default() };
        let emulator = Emulator::new(&request, architecture);
        let kernel = &emulator.manifest.kernels[0];
        assert!(kernel.name.contains(mark), "{}", kernel.name);
        let compiled = emulator.compile(kernel);
        for (recipe, blocks) in [(plain, 1), (odd, 3)] {
            assert_eq!(compiled.run(&Case::new(recipe), blocks), Ok(()), "{} on {blocks} blocks", kernel.name);
        }
        assert_eq!(random_failure(kernel, &compiled), None);
    });
}

#[test]
fn neighbouring_pixels_share_their_loads() {
    let csv = "n, h,  w,   c, k,  r, s,  pad, dilation, layout
               2, 20, 24,  8, 64, 3, 3,  1,   1,        nchw
               2, 20, 24,  3, 16, 7, 7,  3,   1,        nhwc
               2, 20, 30,  4, 32, 5, 5,  3,   3,        nchw
               2, 1,  400, 1, 32, 1, 90, 0,   1,        nhwc";
    check_variant("90a", "fixed_channels", csv);
}

#[test]
fn wide_pixels_are_spread_over_the_banks() {
    let csv = "conv_kind, n, h,  w,  c,  k,  r, s, stride, pad, dtype
               fprop,     2, 30, 30, 32, 40, 3, 3, 2,      1,   f16
               fprop,     2, 16, 16, 16, 24, 3, 3, 1,      1,   f32
               wgrad,     2, 16, 16, 16, 32, 3, 3, 1,      1,   tf32";
    check_variant("90a", "fixed_channels", csv);
}

#[test]
fn ragged_pixels() {
    let csv = "n, h, w,   c, k,  r, s, pad, dtype
               2, 9, 11,  3, 18, 3, 3, 1,   f16
               1, 5, 200, 8, 3,  1, 1, 0,   bf16
               2, 9, 13,  4, 54, 1, 1, 0,   tf32";
    check_variant("90a", "_ragged", csv);
}

#[test]
fn wgrad_streams_patches_across_images() {
    let csv = "conv_kind, n,  h,   w,   c, k,   r,  s,  stride, bias, dtype, layout
               wgrad,     12, 42,  56,  3, 200, 14, 14, 14,     yes,  f16,   nhwc
               wgrad,     20, 32,  32,  3, 40,  8,  8,  8,      no,   tf32,  nchw
               wgrad,     9,  40,  40,  3, 72,  8,  8,  8,      no,   bf16,  nchw";
    check_variant("90a", "_streamed", csv);
}

#[test]
fn direct_sums_columns_of_planes() {
    let csv = "conv_kind, n, d, h,  w,  c,  k,  t, r,   s,   stride, pad, dtype, layout
               fprop,     3, 1, 36, 36, 4,  1,  1, 16,  16,  4,      0,   tf32,  nchw
               dgrad,     1, 1, 9,  12, 1,  1,  1, 201, 201, 1,      100, f32,   nchw
               fprop,     1, 5, 14, 13, 20, 20, 3, 5,   5,   2,      2,   f32,   nchw";
    check_variant("90a", "_direct", csv);
}

#[test]
fn long_windows_come_in_bands() {
    let csv = "d, h,  w,  c,  k,  t, r, s, stride, pad, dtype, layout
               1, 18, 96, 17, 8,  1, 7, 7, 2,      3,   tf32,  nchw
               1, 18, 96, 3,  40, 7, 7, 7, 2,      3,   f16,   nchw
               1, 22, 78, 32, 20, 1, 5, 5, 2,      2,   f32,   nhwc";
    check_variant("90a", "_banded", csv);
}
