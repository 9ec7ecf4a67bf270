//! Runs the native kernels' own source on the CPU, against the reference. `TILEGEN_HOST_CASES` sets the number of
//! random cases for each kernel.

mod emulator;
mod grouped;
mod variants;

use emulator::{Compiled, Emulator};
use rayon::prelude::*;
use tilegen::{
    abi::Slot,
    case::{Case, Recipe, draw},
};
use tilegen_generator::{Request, problems};
use tilegen_manifest::{Backend, ConvKind, DataType, Kernel, Problem, Tensor, TensorLayout};

fn check(architecture: &str, request: Request) {
    let architecture = architecture.parse().unwrap();
    let request = Request { architectures: vec![architecture], backends: vec![Backend::Native], ..request };
    let emulator = Emulator::new(&request, architecture);
    let failure = |kernel: &Kernel| random_failure(kernel, &emulator.compile(kernel));
    let failures: Vec<_> = emulator.manifest.kernels.par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

fn random_failure(kernel: &Kernel, compiled: &Compiled) -> Option<String> {
    let cases = std::env::var("TILEGEN_HOST_CASES").map_or(8, |count| count.parse().unwrap());
    (0..cases).find_map(|seed| {
        let recipe = Recipe { guard: 0, ..draw::recipe(kernel, seed, 2 << 20).unwrap() };
        let blocks = [1, 2, 3, 5][seed as usize % 4];
        let error = compiled.run(&Case::new(recipe), blocks).err()?;
        Some(format!("{} on {blocks} blocks: {error}\n{}", kernel.name, serde_json::to_string(&recipe).unwrap()))
    })
}

fn check_fitted(architecture: &str, conv_kind: ConvKind, csv: &str) {
    let problems =
        problems::parse(csv, &problems::Defaults { conv_kinds: vec![conv_kind], ..Default::default() }).unwrap();
    let request = Request { problems, ..Request::default() };
    assert_eq!(request.manifest().unwrap().kernels.len(), 2 * request.problems.len());
    check(architecture, request);
}

/// The kernel that an untuned build has for a problem.
fn compiled_for(problem: Problem) -> Compiled {
    let problems = vec![problems::NamedProblem { name: String::new(), problem }];
    let architecture = "90a".parse().unwrap();
    let request = Request { problems, architectures: vec![architecture], ..Request::default() };
    let emulator = Emulator::new(&request, architecture);
    emulator.compile(&emulator.manifest.kernels[0])
}

fn check_case(recipe: Recipe) {
    assert_eq!(compiled_for(recipe.problem).run(&Case::new(Recipe { guard: 0, ..recipe }), 2), Ok(()));
}

fn check_named(architecture: &str, kernels: &str) {
    check(architecture, Request { kernels: kernels.to_owned(), ..Request::default() });
}

#[test]
fn each_kind_of_layer_gets_its_algorithm() {
    let csv = "name,              conv_kind, h,   w,   c,  k,   r,  s,  stride, dilation
               resident,          fprop,     224, 224, 3,  64,  7,  7,  2,      1
               streamed,          fprop,     224, 224, 3,  768, 16, 16, 16,     1
               streamed,          fprop,     8,   8,   16, 32,  3,  3,  2,      1
               sliding,           dgrad,     224, 224, 3,  64,  7,  7,  2,      1
               split_k,           wgrad,     224, 224, 3,  64,  7,  7,  2,      1
               sliding mirrored,  fprop,     224, 224, 64, 3,   3,  3,  1,      1
               resident mirrored, dgrad,     1,   900, 32, 32,  1,  11, 1,      5
               split_k mirrored,  wgrad,     224, 224, 64, 3,   3,  3,  1,      1";
    for row in problems::parse(csv, &Default::default()).unwrap() {
        let manifest = Request { problems: vec![row.clone()], ..Request::default() }.manifest().unwrap();
        for kernel in serde_json::json!(manifest.kernels).as_array().unwrap() {
            let mirrored = if kernel["mirrored"] == true { " mirrored" } else { "" };
            assert_eq!(format!("{}{mirrored}", kernel["algorithm"]["name"].as_str().unwrap()), row.name);
        }
    }
}

#[test]
fn fitted_forward_kernels_on_hopper() {
    check_fitted(
        "90a",
        ConvKind::Fprop,
        "name,    n, d, h,  w,  c, k,   t, r,  s,  stride, pad, dilation, dtype, input_type, layout
         resnet,  1, 1, 64, 64, 3, 64,  1, 7,  7,  2,      3,   1,        f16,   f16,        nhwc
         alexnet, 1, 1, 64, 64, 3, 96,  1, 11, 11, 4,      2,   1,        bf16,  bf16,       nhwc
         patches, 1, 1, 64, 64, 3, 384, 1, 16, 16, 16,     0,   1,        f16,   f16,        nchw
         volume,  1, 8, 16, 16, 4, 32,  3, 3,  3,  1,      1,   2,        tf32,  tf32,       nhwc
         bytes,   1, 1, 64, 64, 3, 32,  1, 3,  3,  2,      1,   1,        f16,   u8,         nhwc
         exact,   1, 1, 64, 64, 3, 32,  1, 5,  5,  4,      2,   1,        f32,   f32,        nhwc
         sparse,  1, 1, 64, 64, 4, 10,  1, 3,  3,  1,      1,   2,        f32,   f32,        nhwc
         apart,   1, 1, 56, 56, 12, 64, 1, 5,  5,  1,      8,   4,        tf32,  tf32,       nchw
         long,    1, 1, 64, 64, 13, 64, 1, 7,  7,  2,      3,   1,        f16,   f16,        nhwc
         planar,  1, 1, 64, 64, 3, 64,  1, 3,  3,  1,      1,   1,        s8,    s8,         nchw",
    );
}

#[test]
fn fitted_forward_kernels_on_ampere() {
    check_fitted(
        "80",
        ConvKind::Fprop,
        "name,    n, h,  w,    c, k,   r,  s,  stride, pad, dtype, input_type, layout
         yolo,    1, 64, 64,   3, 32,  6,  6,  2,      2,   f16,   f16,        nhwc
         signal,  1, 1,  4000, 1, 10,  1,  9,  1,      0,   bf16,  bf16,       nhwc
         exact,   1, 64, 64,   3, 16,  3,  3,  2,      1,   f32,   u8,         nchw
         patches, 1, 64, 64,   3, 256, 14, 14, 14,     0,   tf32,  tf32,       nhwc
         bytes,   1, 64, 64,   4, 32,  8,  8,  4,      0,   s8,    u8,         nhwc",
    );
}

/// Random cases are seldom unpadded and several tiles large. Each row runs as it is, on blocks that take many tiles and
/// on so many that tiles are narrow; then wider by one, misaligned and with NaNs; then with the filter's other layout.
fn check_patches(architecture: &str, conv_kind: ConvKind, rows: &str) {
    let csv = format!("name, n, h, w, c, k, r, s, stride_h, stride_w, dtype, input_type, layout\n{rows}");
    let defaults = problems::Defaults { conv_kinds: vec![conv_kind], ..Default::default() };
    let architecture = architecture.parse().unwrap();
    problems::parse(&csv, &defaults).unwrap().into_par_iter().for_each(|row| {
        let plain = Recipe { guard: 0, ..Recipe::new(row.problem, 1) };
        let [mut odd, mut reordered] = [plain; 2];
        odd.problem.input_size[2] += 1;
        odd.non_finite = !row.problem.input.element.is_integer();
        let bytes = |tensor: Tensor| u64::from(tensor.element.bits() / 8);
        odd.misalignment = [bytes(row.problem.input), 0, bytes(row.problem.output)];
        let layout = &mut reordered.problem.filter.layout;
        *layout = if *layout == TensorLayout::ChannelsLast {
            TensorLayout::ChannelsFirst
        } else {
            TensorLayout::ChannelsLast
        };

        let request = Request { problems: vec![row.clone()], architectures: vec![architecture], ..Request::default() };
        let emulator = Emulator::new(&request, architecture);
        let kernel = emulator.manifest.kernels.iter().find(|kernel| kernel.name.ends_with("_streamed")).unwrap();
        let compiled = emulator.compile(kernel);
        for (recipe, blocks) in [(plain, 1), (plain, 16), (odd, 2), (reordered, 3)] {
            assert_eq!(compiled.run(&Case::new(recipe), blocks), Ok(()), "{} on {blocks} blocks", row.name);
        }
    });
}

#[test]
fn forward_patch_embeddings() {
    check_patches(
        "90a",
        ConvKind::Fprop,
        "ragged,  3, 90, 99,  3, 160, 10, 10, 10, 10, f16,  f16,  nhwc
         bytes,   5, 60, 70,  3, 192, 10, 10, 10, 10, bf16, u8,   nchw
         whole,   3, 80, 112, 3, 130, 12, 16, 12, 16, s8,   s8,   nhwc
         overlap, 3, 70, 74,  6, 136, 16, 12, 8,  6,  f16,  f16,  nhwc
         gaps,    3, 90, 110, 3, 136, 10, 10, 11, 13, f16,  f16,  nchw
         rounded, 2, 98, 63,  3, 200, 7,  7,  7,  7,  tf32, tf32, nchw",
    );
    check_patches("80", ConvKind::Fprop, "small, 3, 64, 56, 4, 136, 8, 8, 8, 8, f16, f16, nhwc");
}

#[test]
fn patch_embeddings_backward_to_the_input() {
    check_patches(
        "90a",
        ConvKind::Dgrad,
        "vectors, 5, 48, 64, 3, 72, 8,  8,  8,  8,  f16,  f16,  nhwc
         pairs,   5, 60, 70, 3, 70, 10, 10, 10, 10, bf16, bf16, nchw
         rounded, 5, 48, 64, 3, 40, 8,  8,  8,  8,  tf32, tf32, nhwc",
    );
    check_patches("80", ConvKind::Dgrad, "square, 3, 48, 64, 3, 72, 8, 8, 8, 8, f16, f16, nhwc");
}

#[test]
fn few_channels_forward_kernels() {
    check_named("90a", "sm90_f16_fprop_few_channels_k64, u8_bf16_bf16_fprop_few_channels_k32");
    check_named("80", "sm80_s8_fprop_few_channels_k8");
    check_named("70", "sm70_f16_fprop_few_channels_k8, sm70_tf32_fprop_fixed_channels_c3_f16x16*nhwc");
}

#[test]
fn an_s32_bias_is_added_to_the_sum() {
    let bytes = Tensor::packed(DataType::S8, TensorLayout::ChannelsLast);
    let mut layer =
        Problem { input: bytes, filter: bytes, output: bytes, ..Problem::new(1, [1, 9, 9], 3, 16, [1, 3, 3]) };
    layer.accumulator = DataType::S32;
    layer.epilogue.bias = Some(DataType::S32);
    let mut recipe = Recipe::new(layer, 1);
    recipe.scalars.alpha = draw::fitting_alpha(&layer);
    check_case(recipe);
}

#[test]
fn wgrad_kernels() {
    let header = "name, n, h, w, c, k, r, s, stride, pad, dtype, filter_type, layout";
    let check = |architecture, rows| check_fitted(architecture, ConvKind::Wgrad, &format!("{header}\n{rows}"));
    check(
        "90a",
        "resnet,  1, 64, 64, 3, 64, 7,  7,  2,  3, f16,  f32,  nhwc
         yolo,    1, 64, 64, 3, 32, 6,  6,  2,  2, bf16, bf16, nhwc
         patches, 1, 64, 64, 3, 96, 16, 16, 16, 0, f16,  f16,  nchw
         wide,    1, 64, 64, 3, 384, 14, 14, 14, 0, f16, f16,  nhwc
         uneven,  1, 64, 64, 3, 96, 4,  4,  4,  0, f16,  f16,  nhwc
         large,   1, 64, 64, 9, 64, 7,  7,  2,  3, f16,  f16,  nhwc
         bands,   1, 64, 64, 13, 32, 7, 7,  2,  3, f16,  f16,  nchw
         frames,  1, 1, 4000, 16, 16, 1, 400, 160, 9, f16, f16, nhwc",
    );
    check(
        "80",
        "narrow,  1, 64, 64, 3, 32, 3,  3,  1,  1, f16,  f16,  nhwc
         uneven,  1, 64, 64, 3, 96, 4,  4,  4,  0, bf16, f32,  nhwc
         rounded, 1, 64, 64, 4, 64, 5,  5,  2,  2, tf32, tf32, nhwc",
    );
    check_named("90a", "sm90_f16_wgrad_few_channels_k64");
    check_named("70", "sm70_f32_wgrad_few_channels_k32, sm70_tf32_wgrad_few_channels_k32");
}

/// The pixels that fill up a tile's last step repeat its last one, with a gradient of zero.
#[test]
fn wgrad_keeps_an_infinity() {
    let layer = Problem { conv_kind: ConvKind::Wgrad, ..Problem::new(1, [1, 5, 9], 1, 8, [1, 3, 3]) };
    let [one, infinity] = [0x3c00u16, 0x7c00].map(u16::to_le_bytes);
    let mut case = Case::new(Recipe { guard: 0, ..Recipe::new(layer, 1) });
    case.buffers.get_mut(&Slot::A).unwrap().pattern = one.repeat(8);
    case.buffers.get_mut(&Slot::B).unwrap().pattern = infinity.repeat(8);
    let outcome = compiled_for(layer).run_and_inspect(&case, 2, |arguments| {
        assert_eq!(unsafe { arguments.result.cast::<[[u8; 2]; 72]>().read() }, [infinity; 72]);
    });
    assert_eq!(outcome, Ok(()));
}

/// Sizes that overflow at compile time go to a kernel that reads them at run time.
#[test]
fn huge_strides_and_padding() {
    let layer = Problem::new(1, [1, 1, 100], 4, 16, [1, 1, 11]);
    let strides = [(ConvKind::Wgrad, i32::MAX as u32), (ConvKind::Wgrad, 4_000_000), (ConvKind::Dgrad, 4_000_000)];
    let strided = strides.map(|(conv_kind, stride)| Problem { conv_kind, stride: [1, 1, stride], ..layer });
    let padded = Problem { stride: [1, 1, 1 << 28], pad_begin: [0, 0, 1 << 30], ..layer };
    [&strided[..], &[padded]].concat().into_par_iter().for_each(|problem| check_case(Recipe::new(problem, 1)));
}

/// Shapes that random cases seldom are.
#[test]
fn tiny_images_and_windows_that_are_whole_images() {
    // Several images lie within 16 bytes of each end of the tensor, where copies go byte by byte.
    let tiny = Problem { pad_begin: [0, 1, 3], pad_end: [0, 1, 3], ..Problem::new(9, [1, 1, 2], 1, 8, [1, 1, 7]) };
    let whole = Problem::new(70, [2, 6, 6], 5, 136, [2, 6, 6]);
    let backward = Problem { conv_kind: ConvKind::Wgrad, c: 8, k: 24, n: 300, ..whole };
    for (problem, misalignment) in [(tiny, [2, 0, 0]), (whole, [0; 3]), (backward, [0; 3])] {
        check_case(Recipe { misalignment, ..Recipe::new(problem, 1) });
    }
}

#[test]
fn dgrad_kernels() {
    let header = "name, n, d, h, w, c, k, t, r, s, stride_h, stride_w, pad, dilation, dtype, layout";
    let check = |architecture, rows| check_fitted(architecture, ConvKind::Dgrad, &format!("{header}\n{rows}"));
    check(
        "90a",
        "alexnet, 1, 1, 64, 64, 3, 64,  1, 11, 11, 4,  4,  2, 1, f16,  nhwc
         planar,  1, 1, 64, 64, 3, 32,  1, 3,  3,  2,  2,  1, 1, bf16, nchw
         grey,    1, 1, 64, 64, 1, 64,  1, 5,  5,  1,  1,  2, 1, f16,  nchw
         depths,  1, 8, 16, 16, 4, 32,  3, 3,  3,  1,  1,  1, 1, f16,  nhwc
         parts,   1, 1, 64, 64, 13, 16, 1, 7,  7,  2,  2,  3, 1, f16,  nchw
         patches, 1, 1, 64, 64, 3, 384, 1, 16, 16, 16, 16, 0, 1, f16,  nhwc",
    );
    check(
        "80",
        "volume,  1, 8, 16, 16, 4, 16,  3, 3,  3,  1,  1,  1, 1, tf32, nchw
         folded,  1, 1, 64, 64, 1, 10,  1, 2,  5,  1,  1,  0, 2, f16,  nhwc
         sparse,  1, 1, 64, 64, 2, 16,  1, 2,  2,  3,  3,  1, 1, f32,  nhwc",
    );
    check_named("90a", "sm90_f16_dgrad_few_channels_k8");
    check_named("80", "sm80_bf16_dgrad_few_channels_k8");
}

/// Strides in depth, a single consumer, a filter in many parts, a reach too long to slide, dilated lags, and
/// lags that share a quad.
#[test]
fn dgrad_kernels_of_other_shapes() {
    check_fitted(
        "90a",
        ConvKind::Dgrad,
        "name,   n, d,  h,   w,   c, k,   t, r,  s,  stride_d, stride_h, stride_w, pad, dilation, layout
         medic,  1, 16, 64,  64,  1, 32,  3, 3,  3,  2,        2,        2,        1,   1,        nchw
         latent, 1, 1,  64,  64,  4, 160, 1, 3,  3,  1,        1,        1,        1,   1,        nhwc
         sound,  1, 1,  128, 128, 1, 384, 1, 16, 16, 1,        10,       10,       0,   1,        nhwc
         reach,  1, 1,  1,   900, 2, 16,  1, 1,  2,  1,        1,        1,        0,   300,      nhwc
         holes,  1, 1,  32,  32,  2, 512, 1, 5,  5,  1,        1,        1,        4,   2,        nhwc
         lanes,  1, 1,  33,  35,  1, 32,  1, 3,  3,  1,        1,        1,        1,   2,        nchw",
    );
}

/// The alignment of dy's rows decides how its planes are loaded, and random cases seldom have the best.
#[test]
fn dgrad_copies_aligned_planes() {
    let planar = Tensor::packed(DataType::F16, TensorLayout::ChannelsFirst);
    for (width, k) in [(48, 72), (44, 24)] {
        let layer = Problem::new(7, [1, 6, width], 3, k, [1, 4, 4]);
        let strided = Problem { stride: [1, 2, 2], pad_begin: [0, 1, 1], pad_end: [0, 1, 1], ..layer };
        check_case(Recipe::new(Problem { conv_kind: ConvKind::Dgrad, input: planar, output: planar, ..strided }, 1));
    }
}

/// A stride that does not divide the filter leaves zero weights between a NaN and its neighbours' sums.
#[test]
fn dgrad_keeps_nans_within_their_windows() {
    let layer = Problem::new(1, [1, 15, 15], 3, 16, [1, 3, 3]);
    check_case(Recipe {
        non_finite: true,
        ..Recipe::new(Problem { conv_kind: ConvKind::Dgrad, stride: [1, 2, 2], ..layer }, 1)
    });
}

/// A filter too large for the sliding algorithm goes phase by phase, here with every spacing of a phase's taps.
#[test]
fn streamed_dgrad_finds_the_taps_of_each_phase() {
    for (stride, dilation) in [([1, 2, 2], [1, 1, 1]), ([1, 4, 6], [1, 2, 4]), ([1, 9, 2], [1, 2, 2])] {
        let layer = Problem::new(1, [1, 15, 27], 3, 1280, [1, 7, 7]);
        check_case(Recipe::new(Problem { conv_kind: ConvKind::Dgrad, stride, dilation, ..layer }, 1));
    }
}

/// Filters too long to slide fold cells together, and so leave zero weights between a NaN and its neighbours' sums.
#[test]
fn streamed_dgrad_folds_cells_under_long_filters() {
    let signal = Problem::new(3, [1, 1, 2500], 1, 9, [1, 1, 151]);
    let frames =
        Problem { stride: [1, 1, 80], pad_begin: [0, 0, 100], ..Problem::new(2, [1, 1, 900], 2, 10, [1, 1, 300]) };
    let image = Problem { stride: [1, 2, 2], ..Problem::new(4, [1, 9, 701], 3, 8, [1, 3, 70]) };
    [signal, frames, image].into_par_iter().for_each(|layer| {
        check_case(Recipe { non_finite: true, ..Recipe::new(Problem { conv_kind: ConvKind::Dgrad, ..layer }, 1) });
    });
}

/// Each row runs as it is, in long runs; with a pitch, a misaligned output and an old result; and on random cases.
#[test]
fn ragged_planes() {
    let csv = "n, h, w, c, k, r, s, stride, dtype, layout
               1, 125, 71, 3, 40, 3, 3, 2, f16, nchw
               1, 1, 10511, 1, 16, 1, 10, 5, tf32, nchw";
    let rows = problems::parse(csv, &Default::default()).unwrap();
    rows.par_iter().for_each(|row| {
        let plain = Recipe { guard: 0, ..Recipe::new(row.problem, 1) };
        let mut odd = Recipe { misalignment: [0, 0, u64::from(row.problem.output.element.bits() / 8)], ..plain };
        odd.problem.output.row_pitch = row.problem.output_size()[2] + 3;
        odd.scalars.beta = 0.5;
        let compiled = compiled_for(row.problem);
        for (recipe, blocks) in [(plain, 1), (odd, 2)] {
            assert_eq!(compiled.run(&Case::new(recipe), blocks), Ok(()));
        }
    });
    let request = Request { problems: rows[..1].to_vec(), ..Request::default() };
    assert!(request.manifest().unwrap().kernels.iter().all(|kernel| kernel.name.ends_with("_ragged")));
    check("70", request.clone());
    check("80", request);
}

#[test]
fn mirrored_kernels() {
    let check = |architecture, rows| {
        let csv = format!("conv_kind, d, h, w, c, k, t, r, s, pad, dilation, dtype, layout\n{rows}");
        let request = Request { problems: problems::parse(&csv, &Default::default()).unwrap(), ..Request::default() };
        assert!(request.manifest().unwrap().kernels.iter().all(|kernel| kernel.name.ends_with("_mirrored")));
        check(architecture, request);
    };
    check(
        "90a",
        "fprop, 1, 32, 32, 64, 3, 1, 3, 3, 1, 1, f16,  nhwc
         fprop, 1, 32, 32, 32, 2, 1, 1, 1, 0, 1, bf16, nchw
         fprop, 1, 32, 32, 128, 3, 1, 3, 2, 1, 1, s8,  nhwc
         dgrad, 4, 16, 16, 32, 3, 3, 3, 3, 1, 1, f16,  nhwc
         dgrad, 1, 1, 400, 16, 16, 1, 1, 11, 25, 5, f16, nchw
         wgrad, 1, 32, 32, 64, 3, 1, 3, 3, 1, 1, f16,  nchw
         wgrad, 1, 32, 32, 32, 1, 1, 5, 2, 0, 2, tf32, nhwc",
    );
    check("80", "fprop, 1, 32, 32, 16, 1, 1, 2, 5, 1, 1, f32, nhwc");
    let mut bytes = problems::parse("h,w,c,k,r,s,dtype,input_type\n20,20,48,4,3,3,s8,u8", &Default::default()).unwrap();
    bytes[0].problem.output.element = DataType::F16;
    check_case(Recipe::new(bytes[0].problem, 1));
}

/// Hopper rounds dy in shared memory, whether it is copied or gathered; and wgrad turns channels-last pixels round.
#[test]
fn backward_in_32_bits() {
    let header = "h, w, c, k, r, s, stride, pad, dtype, layout";
    let check = |conv_kind, rows| check_fitted("90a", conv_kind, &format!("{header}\n{rows}"));
    check(ConvKind::Dgrad, "64, 64, 3, 64, 7, 7, 2, 3, tf32, nhwc");
    check(ConvKind::Wgrad, "64, 64, 3, 128, 7, 7, 2, 3, tf32, nhwc");
}

/// Packed planes are one row under a pointwise filter, and channel counts that are only even are stored in pairs.
#[test]
fn pointwise_planes_and_short_vectors() {
    let csv = "conv_kind, n, h,  w,  c,  k,  r, s, stride, pad, layout
               fprop,     3, 14, 15, 40, 16, 1, 1, 1,      0,   nchw
               wgrad,     3, 14, 15, 40, 16, 1, 1, 1,      0,   nchw
               wgrad,     2, 40, 40, 13, 128, 7, 7, 4,     3,   nchw
               fprop,     2, 9,  9,  3,  150, 3, 3, 1,     1,   nhwc";
    let rows = problems::parse(csv, &Default::default()).unwrap();
    rows.into_par_iter().for_each(|row| check_case(Recipe::new(row.problem, 1)));
}

/// Planes of dy that start anywhere, in tiles of whole rows and of a part of one.
#[test]
fn wgrad_shifts_ragged_planes() {
    let csv = "conv_kind, n, h,  w,   c, k,  r, s, stride, bias, dtype, layout
               wgrad,     3, 61, 45,  3, 40, 3, 3, 2,      yes,  f16,   nchw
               wgrad,     2, 7,  601, 1, 64, 3, 3, 1,      no,   bf16,  nchw
               wgrad,     3, 1,  999, 1, 16, 1, 9, 2,      no,   f16,  nchw";
    let rows = problems::parse(csv, &Default::default()).unwrap();
    rows.into_par_iter().for_each(|row| check_case(Recipe { non_finite: true, ..Recipe::new(row.problem, 1) }));
}

#[test]
fn dgrad_in_tf32_without_tensor_cores() {
    check_named("75", "sm70_tf32_dgrad_few_channels_k64, sm70_tf32_dgrad_fixed_channels_c3_f3x3_s2x2_p1*k32_nhwc");
}
