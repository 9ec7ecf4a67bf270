use std::process::Command;

use proptest::{prelude::*, test_runner::RngSeed};
use strum::VariantArray;
use tilegen::{
    Activation, Call, ConvKind, DataType, Epilogue, Error, Kernel, Problem, Registry, Scalars, Status, Target, Tensor,
    TensorLayout,
    abi::{RawArguments, RawProblem, Slot},
    case::{Case, Recipe},
    f16,
    manifest::{Arch, Backend},
    registry::{Loan, RawBuffer, RawStream, Writable},
};
use tilegen_generator::{Request, compile, problems::NamedProblem};

use crate::{
    beside_tests, exits,
    mock::{self, CUTLASS_ALIGNED, MOCK, STEM},
};

const GPU: Target = Target::CurrentGpu;

fn kernel(name: &str) -> Kernel {
    MOCK.registry.find(name).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, status: Status, reason: &str) {
    let error = result.unwrap_err();
    assert!(error.status() == Some(status) && error.to_string().contains(reason), "{error:?}");
}

#[test]
fn it_lists_the_manifest() {
    let listed = MOCK.registry.kernels().map(|kernel| (kernel.name(), kernel.backend(), Some(kernel.conv_kind())));
    assert!(listed.eq(MOCK.manifest.kernels.iter().map(|it| (it.name.as_str(), it.backend(), it.conv_kind))));
}

#[test]
fn c99_gets_a_status_for_nulls_and_garbage() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("c_abi");
    let mut compiler = mock::compiler(&MOCK.folder);
    compiler.args(["-x", "c", "-std=c99", "-pedantic", "-o"]).arg(&program).arg(beside_tests("c_abi.c"));
    exits(0, compiler.args(["-x", "none"]).arg(MOCK.folder.join("lib/libtilegen_kernels.so")));
    let (count, sizes) = (MOCK.manifest.kernels.len(), [size_of::<RawProblem>(), size_of::<RawArguments>()]);
    let expected = format!(
        "{} {}\n0 ok\n1\n1 the problem is null\n1 `kernel` is null\n1 `kernel` is null\n1 `bytes` is null\n\
         1 `arguments` is null\n1 there is no kernel -2; the library has {count}\n1\n\
         2 the problem's `element` is 99, and must be from 1 to 13\n",
        sizes[0], sizes[1]
    );
    assert_eq!(exits(0, &mut Command::new(program)).0, expected);
}

#[test]
fn select_prefers_fixed_to_few_to_cutlass_and_never_picks_a_reference() {
    let family =
        |kernel: Kernel| (kernel.backend(), kernel.backend() == Backend::Native && kernel.name().contains("few"));
    let ranked: Vec<_> = MOCK.registry.ranked(&STEM, GPU).collect();
    assert!(ranked.iter().copied().map(family).is_sorted(), "{ranked:?}");
    assert_eq!((family(ranked[0]), ranked.last().unwrap().backend()), ((Backend::Native, false), Backend::Cutlass));
    assert_eq!(MOCK.registry.select(&STEM, GPU).unwrap().name(), ranked[0].name());
    assert_fails(
        MOCK.registry.select(&Problem { groups: 3, k: 6, ..STEM }, GPU),
        Status::Refused,
        "there are 3 groups",
    );
}

#[test]
fn each_layer_selects_the_kernel_that_was_fitted_to_it() {
    let sizes = itertools::iproduct!([30, 224, 299, 640], [16, 64, 96], [0, 1]);
    let layer =
        |(w, k, pad)| Problem { input_size: [1, 64, w], k, pad_begin: [0, pad, pad], pad_end: [0, pad, pad], ..STEM };
    let rows: Vec<_> = sizes.map(|size| NamedProblem { name: String::new(), problem: layer(size) }).collect();
    let request = |problems| Request { problems, architectures: vec![Arch::portable(80)], ..Request::default() };
    let folder = tempfile::tempdir().unwrap();
    let library = compile::build_rules(&request(rows.clone()).manifest().unwrap(), folder.path(), &Default::default());
    let registry = unsafe { Registry::open(library.unwrap()) }.unwrap();
    for row in rows {
        let selected = registry.select(&row.problem, Target::Architecture(80)).unwrap().name();
        assert!(
            request(vec![row.clone()]).manifest().unwrap().kernels.iter().any(|it| it.name == selected),
            "{selected} for {row:?}"
        );
    }
}

#[test]
fn a_refusal_gives_the_value_and_the_rule() {
    let fitting = Problem { c: 8, ..STEM };
    let takes = |problem| kernel(CUTLASS_ALIGNED).takes(&problem, GPU);
    takes(fitting).unwrap();
    let planar = Tensor::packed(DataType::F16, TensorLayout::ChannelsFirst);
    let relu = Epilogue { activation: Activation::Relu, ..Epilogue::LINEAR };
    for (problem, reason) in [
        (Problem { conv_kind: ConvKind::Dgrad, ..fitting }, "the problem is dgrad, and the kernel is fprop"),
        (Problem { input: planar, ..fitting }, "the input is channels_first, and the kernel's is channels_last"),
        (Problem { accumulator: DataType::F16, ..fitting }, "the accumulator is f16, and the kernel's is f32"),
        (Problem { input_size: [2, 9, 8], ..fitting }, "the problem has depth"),
        (Problem { k: 12, ..fitting }, "the output has 12 channels, and the kernel needs a multiple of 8"),
        (Problem { epilogue: relu, ..fitting }, "no bias, scale or activation"),
        (Problem { n: 1 << 22, ..fitting }, "the kernel needs fewer than"),
        (Problem { n: 13, ..fitting }, "an unlucky batch"),
    ] {
        assert_fails(takes(problem), Status::Refused, reason);
    }
    for (problem, reason) in [
        (Problem { k: 0, ..fitting }, "`k` is 0"),
        (Problem { n: 1 << 31, ..fitting }, "`n` is -2147483648"),
        (Problem { groups: 3, ..fitting }, "3 groups do not divide"),
        (Problem { filter_size: [1, 3, 11], ..fitting }, "the filter's width of 11"),
        (Problem { input: Tensor { row_pitch: 63, ..STEM.input }, ..fitting }, "less than the 64 elements of a row"),
        (Problem { n: 1 << 30, input_size: [1, 1 << 30, 8], ..fitting }, "more than 2^48 elements"),
    ] {
        assert_fails(takes(problem), Status::InvalidProblem, reason);
    }
    assert_fails(
        kernel(CUTLASS_ALIGNED).takes(&fitting, Target::Architecture(75)),
        Status::WrongGpu,
        "--architectures 75",
    );
}

#[test]
fn run_checks_pointers_and_workspace_before_it_launches() {
    let (problem, kernel) = (Problem { c: 8, ..STEM }, kernel(CUTLASS_ALIGNED));
    assert_eq!(kernel.workspace_size(&problem).unwrap(), 64);
    let mut workspace = [0u128; 5];
    let address = workspace.as_mut_ptr().expose_provenance() as u64;
    let case = Case::new(Recipe::new(problem, 1));
    let checked = case.run_on_host(|problem, bare| {
        let run = |arguments| unsafe { kernel.run_raw(problem, &arguments, 0) };
        let good = bare.with_workspace(address, 64);
        assert_fails(run(*bare), Status::ShortWorkspace, "has 0 bytes, and the kernel needs 64");
        assert_fails(run(bare.with_workspace(address, 63)), Status::ShortWorkspace, "has 63 bytes");
        assert_fails(run(bare.with_workspace(address + 8, 64)), Status::InvalidArgument, "not aligned to 16 bytes");
        assert_fails(run(RawArguments { b: std::ptr::null(), ..good }), Status::InvalidArgument, "`b` is null");
        assert_fails(run(RawArguments { bias: good.result, ..good }), Status::InvalidArgument, "`bias` is given");
        let shifted = |bytes| RawArguments { a: good.a.wrapping_byte_add(bytes), ..good };
        assert_fails(run(shifted(1)), Status::InvalidArgument, "not aligned to an element of f16");
        assert_fails(run(shifted(2)), Status::Refused, "not aligned to 8 elements");
        run(good).unwrap();
    });
    assert_eq!(checked, Ok(()));
}

#[test]
fn an_empty_batch_writes_nothing_but_a_zero_filter_gradient() {
    for conv_kind in ConvKind::VARIANTS.iter().copied() {
        let bias = (conv_kind == ConvKind::Wgrad).then_some(DataType::F32);
        let problem = Problem { conv_kind, n: 0, epilogue: Epilogue { bias, ..Epilogue::LINEAR }, ..STEM };
        let kernel = kernel(&format!("reference_conv2d_{conv_kind}_f16_f16_f32_f16_nhwc"));
        let run = |problem: &_, arguments: &_| unsafe { kernel.run_raw(problem, arguments, 0) }.unwrap();
        assert_eq!(Case::new(Recipe::new(problem, 1)).run_on_host(run), Ok(()));
    }
}

#[test]
fn each_thread_gets_its_own_answers_and_reasons() {
    let expected = MOCK.registry.select(&STEM, GPU).unwrap().name();
    std::thread::scope(|scope| {
        for groups in 4..12 {
            scope.spawn(move || {
                for n in 1..2000 {
                    assert_eq!(MOCK.registry.select(&Problem { n: n % 3 + 1, ..STEM }, GPU).unwrap().name(), expected);
                    let reason = format!("{groups} groups do not divide");
                    assert_fails(
                        MOCK.registry.select(&Problem { groups, ..STEM }, GPU),
                        Status::InvalidProblem,
                        &reason,
                    );
                }
            });
        }
    });
}

#[test]
fn many_threads_run_at_once() {
    let kernel = MOCK.registry.select(&STEM, GPU).unwrap();
    let run = move |problem: &_, arguments: &_| unsafe { kernel.run_raw(problem, arguments, 0) }.unwrap();
    std::thread::scope(|scope| {
        for seed in 0..16 {
            scope.spawn(move || assert_eq!(Case::new(Recipe::new(STEM, seed)).run_on_host(run), Ok(())));
        }
    });
}

fn lend<T>(vector: &mut [T]) -> RawBuffer<T> {
    unsafe { RawBuffer::new(vector.as_mut_ptr().expose_provenance() as u64, vector.len()) }
}

#[test]
fn the_safe_api_checks_types_and_lengths() {
    let stream = unsafe { RawStream::new(0) };
    let problem = Problem { epilogue: Epilogue { bias: Some(DataType::F32), ..Epilogue::LINEAR }, ..STEM };
    let (mut input, mut filter, mut output) = ([f16::ONE; 9 * 8 * 3], [f16::ONE; 64 * 27], [f16::NAN; 5 * 4 * 64]);
    let mut halves = [0.5f32; 64];
    let (x, w, bias) = (lend(&mut input), lend(&mut filter), lend(&mut halves));
    let refusal = |call| MOCK.registry.run(call).unwrap_err().to_string();
    let (mut short, mut floats) = (lend(&mut output[1..]), lend(&mut halves));
    let [y, mut y1, mut y2, mut y3] = std::array::from_fn(|_| lend(&mut output));
    let gradient = Problem { conv_kind: ConvKind::Wgrad, ..problem };
    let mut dw = lend(&mut filter);

    let message = refusal(Call::new(&stream, &problem, &x, &w, &mut short).bias(&bias));
    assert_eq!(message, "the buffer Result has 2558 bytes, and the problem needs 2560");
    let message = refusal(Call::new(&stream, &problem, &x, &w, &mut floats).bias(&bias));
    assert_eq!(message, "the buffer Result holds f32, and the problem's is f16");
    assert_eq!(refusal(Call::new(&stream, &problem, &x, &w, &mut y1)), "`bias` is null");
    assert!(refusal(Call::new(&stream, &STEM, &x, &w, &mut y2).scale(&bias)).contains("Scale is given"));
    assert!(refusal(Call::new(&stream, &gradient, &y, &x, &mut dw).bias(&bias)).contains("`bias_gradient`"));

    let scalars = Scalars { alpha: 2.0, ..Scalars::default() };
    MOCK.registry.run(Call::new(&stream, &problem, &x, &w, &mut y3).bias(&bias).scalars(scalars)).unwrap();
    // A corner's window holds 2 x 2 pixels of the input, and an inner one 3 x 3.
    assert_eq!([output[0], output[5 * 64]], [2.0 * 12.0 + 0.5, 2.0 * 27.0 + 0.5].map(f16::from_f32));
}

#[test]
fn the_safe_api_passes_on_what_converts_bytes() {
    let stream = unsafe { RawStream::new(0) };
    let problem = Problem { input: Tensor { element: DataType::U8, ..STEM.input }, ..STEM };
    let (mut input, mut filter, mut output) = ([4u8; 9 * 8 * 3], [f16::ONE; 64 * 27], [f16::NAN; 5 * 4 * 64]);
    let (mut scale, mut offset) = ([0.5f32; 3], [1.0f32; 3]);
    let (x, w, mut y) = (lend(&mut input), lend(&mut filter), lend(&mut output));
    let (scale, offset) = (lend(&mut scale), lend(&mut offset));
    let call = Call::new(&stream, &problem, &x, &w, &mut y).normalize(&scale, &offset);
    kernel("reference_conv2d_fprop_u8_f16_f32_f16_nhwc").run(call).unwrap();
    assert_eq!(output[5 * 64], f16::from_f32(27.0 * (4.0 * 0.5 + 1.0)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_garbled_problem_gets_a_status(
        changes in prop::collection::vec((0..39usize, prop_oneof![-2..70i32, Just(i32::MAX), Just(i32::MIN), any::<i32>()]), 1..4),
    ) {
        let mut problem = RawProblem::from(&STEM);
        for (field, value) in changes {
            unsafe { (&raw mut problem).cast::<i32>().add(field).write(value) };
        }
        // With no workspace, this kernel can pass every other check but never starts.
        let arguments = RawArguments::new(Scalars::default(), |slot| if slot <= Slot::Result { 256 } else { 0 });
        let result = unsafe { kernel(MOCK.names(Backend::Cutlass)[0]).run_raw(&problem, &arguments, 0) };
        prop_assert!(result.map_or_else(|error| error.status() != Some(Status::CudaError), |()| problem.n == 0));
    }
}

/// Memory of another GPU.
struct Elsewhere;

unsafe impl Writable<u8, RawStream> for Elsewhere {
    #[allow(clippy::unnecessary_literal_unwrap, reason = "a bare panic would leave the type of the loan open")]
    fn lend_mut<'a>(&'a mut self, _: &'a RawStream) -> Loan<impl Sized + 'a> {
        None::<Loan<()>>.expect("it is refused before it is borrowed")
    }

    fn is_within_reach(&self, _: &RawStream) -> bool {
        false
    }
}

#[test]
fn the_safe_api_refuses_memory_that_the_stream_cannot_reach() {
    let stream = unsafe { RawStream::new(0) };
    let mut numbers = tilegen::lengths(&STEM).map(|length| vec![f16::ONE; length]);
    let [x, w, mut y] = numbers.each_mut().map(|numbers| lend(numbers));
    let refusal = |result: Result<(), tilegen::Error>| result.unwrap_err().to_string();
    let message = refusal(MOCK.registry.run(Call::new(&stream, &STEM, &x, &w, &mut y).workspace(&mut Elsewhere)));
    assert!(message.starts_with("the workspace belongs to another GPU"), "{message}");
    let message = refusal(MOCK.registry.run(Call::new(&stream, &STEM, &x, &w, &mut Elsewhere)));
    assert!(message.starts_with("the buffer Result belongs to another GPU"), "{message}");
}

#[test]
fn the_builders_give_what_a_problem_file_does() {
    let text = "n,h,w,c,k,r,s,stride_h,stride_w,pad_h,pad_w,dilation,groups,dtype,layout,bias,activation
        5,30,20,4,8,3,5,2,1,1,2,3,2,bf16,nchw,f32,relu";
    let row = tilegen_generator::problems::parse(text, &Default::default()).unwrap().remove(0).problem;
    let sized = Problem::new(1, [30, 20], 4, 8, [3, 5]).batch(5).stride([2, 1]).padding([1, 2]).dilation([3, 3]);
    let typed = sized.groups(2).element(DataType::Bf16).layout(tilegen::TensorLayout::ChannelsFirst);
    assert_eq!(typed.bias(DataType::F32).activation(tilegen::Activation::Relu), row);
    assert_eq!(tilegen::lengths(&row), [5 * 30 * 20 * 4, 8 * 3 * 5 * 2, 5 * 13 * 12 * 8]);
}
