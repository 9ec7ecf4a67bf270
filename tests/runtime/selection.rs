//! Holds the generator's copy of the registry's rules to the registry, which is compiled without its kernels.

use std::sync::LazyLock;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use strum::VariantArray;
use tempfile::TempDir;
use tilegen::{
    Activation, ConvKind, DataType, Epilogue, Problem, Registry, Status, Target, TensorLayout,
    case::draw,
    manifest::{Arch, Backend, Kernel, Manifest},
};
use tilegen_generator::{
    Request, compile,
    problems::{self, Defaults, NamedProblem},
    select::takes,
};

/// Some kernels of every family that has rules of its own.
const KERNELS: &str = "tilegen_sm80*few_channels,tilegen_sm80*c3_f3x3_s1x1,tilegen_sm80_f16*f3x3x3,\
                       s16816*_f16_256x128_*x3_n,s16816*_f16_64x64_32x,simt_s*128x128,group,depthwise,i16832*128x128";

fn request(architectures: &str, kernels: &str, problems: Vec<NamedProblem>) -> Request {
    Request {
        kernels: kernels.into(),
        exclude_kernels: "gemm".into(),
        architectures: architectures.split(',').map(|it| it.parse().unwrap()).collect(),
        problems,
        allow_unserved: true,
        ..Request::default()
    }
}

fn rules(request: &Request) -> (Manifest, Registry, TempDir) {
    let (manifest, folder) = (request.manifest().unwrap(), tempfile::tempdir().unwrap());
    let library = compile::build_rules(&manifest, folder.path(), &Default::default()).unwrap();
    (manifest, unsafe { Registry::open(library) }.unwrap(), folder)
}

static RULES: LazyLock<(Manifest, Registry)> = LazyLock::new(|| {
    let (mut manifest, registry, _) = rules(&request("80", KERNELS, Vec::new()));
    manifest.kernels.retain(|kernel| kernel.takes.is_some());
    (manifest, registry)
});

/// A problem that suits a kernel, with a few things changed that might not.
fn problems() -> impl Strategy<Value = Problem> {
    let changes = prop::collection::vec((0..14, select(&[1, 2, 3, 8, 32, 64, 1 << 22, 1 << 29][..])), 0..3);
    (any::<prop::sample::Index>(), any::<u64>(), changes).prop_filter_map("valid", |(kernel, seed, changes)| {
        let mut it = draw::recipe(kernel.get::<Kernel>(&RULES.0.kernels), seed, 1 << 22)?.problem;
        for (field, value) in changes {
            let pick = |count: usize| (seed as usize).wrapping_add(value as usize) % count;
            let element = DataType::VARIANTS[pick(8)];
            match field {
                0 => it.n = value,
                1 => it.c = value,
                2 => it.k = value,
                3 => it.groups = value,
                4 => (it.c, it.k, it.groups) = (value, value, value),
                5 => it.stride[pick(3)] = value,
                6 => it.dilation[pick(3)] = value,
                7 => it.pad_end[pick(3)] = value,
                8 => [&mut it.input, &mut it.filter, &mut it.output][pick(3)].layout = TensorLayout::VARIANTS[pick(2)],
                9 => [&mut it.input, &mut it.filter, &mut it.output][pick(3)].row_pitch = (1 << 16) + u64::from(value),
                10 => it.epilogue.bias = Some(element),
                11 => it.epilogue.scale = Some(element),
                12 => it.epilogue = Epilogue { activation: Activation::Relu, ..Epilogue::LINEAR },
                _ => it.accumulator = element,
            }
        }
        let it = it.pass(it.conv_kind);
        problems::check(&it).is_ok().then_some(it)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_generator_and_the_registry_agree_on_what_a_kernel_takes(problem in problems()) {
        for (kernel, entry) in RULES.0.kernels.iter().zip(RULES.1.kernels()) {
            let answer = entry.takes(&problem, Target::Architecture(80));
            prop_assert_eq!(takes(kernel, &problem), answer.is_ok(), "{}: {:?}", kernel.name, answer);
        }
    }
}

/// Layers inside and outside the native range, in every pass.
fn layers() -> Vec<NamedProblem> {
    let sizes = itertools::iproduct!([1, 64], [7, 56], [3, 24, 34, 256], [8, 96, 512], [1, 2], ["f16", "f32"]);
    let rows = sizes.map(|(n, w, c, k, stride, dtype)| format!("{n},{w},{w},{c},{k},3,1,{stride},{dtype}\n"));
    let text = rows.fold("n,h,w,c,k,kernel,pad,stride,dtype\n".to_owned(), |text, row| text + &row);
    problems::parse(&text, &Defaults { conv_kinds: ConvKind::VARIANTS.to_vec(), ..Defaults::default() }).unwrap()
}

#[test]
fn the_generator_picks_the_cutlass_kernel_that_the_cost_model_ranks_first() {
    let rows = request("80", KERNELS, layers()).manifest().unwrap().problems;
    let mut compared = 0;
    for row in rows {
        let first = RULES.1.ranked(&row.problem, Target::Architecture(80)).next().unwrap();
        let picked =
            row.kernels.get(&Arch::portable(80)).map(String::as_str).filter(|name| name.starts_with("cutlass"));
        assert_eq!(picked, (first.backend() == Backend::Cutlass).then(|| first.name()), "{row:?}");
        compared += usize::from(picked.is_some());
    }
    assert!(compared > 30);
}

#[test]
fn select_returns_the_kernel_that_the_manifest_names_for_each_row() {
    let backends = vec![Backend::Native, Backend::Cutlass];
    let (manifest, registry, _) = rules(&Request { backends, ..request("80,90a", "", layers()) });
    for row in &manifest.problems {
        assert_eq!(row.kernels.len(), 2);
        for (architecture, kernel) in row.kernels.iter() {
            assert_eq!(
                registry.select(&row.problem, Target::Architecture(architecture.version)).unwrap().name(),
                kernel
            );
        }
    }
}

#[test]
fn a_kernel_that_needs_more_shared_memory_than_an_architecture_has_is_for_the_wrong_gpu() {
    let problem = Problem::new(1, [1, 8, 8], 64, 64, [1, 3, 3]);
    let check = |registry: &Registry, name: &str, roomy, cramped, bytes: &str| {
        let kernel = registry.kernels().find(|kernel| kernel.name().contains(name)).unwrap();
        kernel.takes(&problem, Target::Architecture(roomy)).unwrap();
        let error = kernel.takes(&problem, Target::Architecture(cramped)).unwrap_err();
        assert!(error.status() == Some(Status::WrongGpu) && error.to_string().contains(bytes), "{error}");
    };
    check(&RULES.1, "tensorop_f16_s16816fprop_optimized_f16_256x128_64x3_nhwc_align8", 80, 86, "needs 147456 bytes");
    let (_, portable, _) = rules(&request("90", "tilegen_sm90_f16_fprop_few_channels", Vec::new()));
    check(&portable, "few_channels", 100, 120, "this GPU has 101376");
}
