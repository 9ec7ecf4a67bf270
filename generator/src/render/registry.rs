//! The registry's header, and its tables of kernels and choices.

use std::{collections::HashMap, fmt::Display, hash::Hash};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use tilegen_manifest::{
    Arch, Backend, DataType, Design, Features, Fusion, Kernel, Manifest, Problem, Takes, Tensor, TensorRule,
    cutlass::{Api, v2},
    native::Launch,
    shared_memory_kib,
};

use super::{
    File,
    fallback::{Fallbacks, fallbacks},
    template,
};
use crate::{
    output::Output,
    select::{Listing, Speed},
};

/// How many rows of a table are rendered at once.
const BATCH: usize = 128;

const REFERENCE_LAUNCH: Launch = Launch {
    threads: 256,
    shared_memory: 0,
    blocks_per_multiprocessor: 8,
    passes: 1,
    later_block: None,
    workspace_per_block: 0,
};

/// The table's file, piece by piece, so that it need not be in memory all at once.
#[derive(Serialize)]
#[serde(tag = "piece", rename_all = "snake_case")]
enum Piece<'a> {
    Opening,
    /// Each symbol, and whether it is device code.
    Declarations {
        symbols: Vec<(&'a str, bool)>,
    },
    Namespace,
    Rules {
        first: usize,
        rules: Vec<String>,
    },
    Architectures {
        architectures: Vec<Vec<String>>,
    },
    /// The initializers of some entries or choices.
    Rows {
        rows: Vec<String>,
    },
    Middle,
    Closing {
        name: &'a str,
        entry_count: usize,
        shared_memory: Vec<[u32; 2]>,
    },
}

/// What entries refer to by index, since thousands of kernels share a few of each.
#[derive(Default)]
struct Shared {
    rules: HashMap<(Takes, DataType), usize>,
    ranges: HashMap<Vec<[u32; 2]>, usize>,
}

/// Whether the table refers to the kernels' code.
#[derive(PartialEq)]
pub enum Linkage {
    Kernels,
    RulesOnly,
}

pub fn files(manifest: &Manifest) -> Result<Vec<File>> {
    let name = &manifest.name;
    let files = [(format!("include/{name}.h"), "header.h"), ("src/registry/functions.cpp".into(), "functions.cpp")];
    let render = |(path, source)| {
        Ok(File { path, contents: template(&format!("registry/{source}.tera"), &json!({ "name": name }))? })
    };
    files.into_iter().map(render).collect()
}

pub fn write_table(listing: &dyn Listing, linkage: Linkage, output: &Output) -> Result<()> {
    let (manifest @ Manifest { name, .. }, linked) = (listing.outline(), linkage == Linkage::Kernels);
    output.stream("src/registry/registry.cpp", |file| {
        let mut write =
            |piece: Piece| anyhow::Ok(file.write_all(template("registry/registry.cpp.tera", &piece)?.as_bytes())?);
        let (mut shared, fallbacks) = (Shared::default(), fallbacks(manifest));
        write(Piece::Opening)?;
        let mut places = Vec::new();
        listing.each_batch(&mut |kernels| {
            places.extend(registered(kernels).map(|kernel| shared.add(kernel, &fallbacks)));
            let symbols = registered(kernels).filter(|_| linked);
            let symbols = symbols.map(|kernel| (kernel.symbol.as_str(), kernel.backend() != Backend::Cutlass));
            write(Piece::Declarations { symbols: symbols.collect() })
        })?;
        write(Piece::Namespace)?;
        for (batch, first) in in_order(&shared.rules).chunks(BATCH).into_iter().zip((0..).step_by(BATCH)) {
            write(Piece::Rules {
                first,
                rules: batch.map(|(takes, accumulator)| rules(takes, *accumulator)).collect(),
            })?;
        }
        let architectures = in_order(&shared.ranges).map(|list| list.iter().map(braces).collect()).collect();
        write(Piece::Architectures { architectures })?;
        let choices = choices(manifest);
        let mut indices: HashMap<_, _> = choices.iter().map(|(kernel, ..)| (*kernel, None)).collect();
        let mut entry_count = 0;
        listing.each_batch(&mut |kernels| {
            let mut rows = Vec::new();
            for kernel in registered(kernels) {
                indices.get_mut(kernel.name.as_str()).into_iter().for_each(|index| *index = Some(entry_count));
                rows.push(entry(kernel, places[entry_count], linked));
                entry_count += 1;
            }
            write(Piece::Rows { rows })
        })?;
        write(Piece::Middle)?;
        for batch in choices.chunks(BATCH) {
            let choice = |&(kernel, [architecture, multiprocessors], problem): &(&str, [u32; 2], _)| {
                let index = indices[kernel].with_context(|| format!("the chosen `{kernel}` is not in the registry"))?;
                anyhow::Ok(format!("{{{index}, {architecture}, {multiprocessors}, {}}}", initializer(problem)))
            };
            write(Piece::Rows { rows: batch.iter().map(choice).try_collect()? })?;
        }
        let shared_memory = Arch::known().map(|arch| [arch.version, shared_memory_kib(arch.version)]);
        write(Piece::Closing {
            name,
            entry_count,
            shared_memory: shared_memory.dedup_by(|a, b| a[1] == b[1]).collect(),
        })
    })
}

/// Each kernel's name, with the architecture and multiprocessors, and the problem that it is chosen for, in the order
/// that select.h searches. A row's kernel is for any number of multiprocessors, and a tuned one after it overrides it.
fn choices(manifest: &Manifest) -> Vec<(&str, [u32; 2], &Problem)> {
    let rows = manifest.problems.iter().flat_map(|row| {
        row.kernels.iter().map(|(architecture, kernel)| (kernel.as_str(), [architecture.version, 0], &row.problem))
    });
    let tuned = manifest.choices.iter();
    let tuned = tuned.map(|it| (it.kernel.as_str(), [it.gpu.architecture, it.gpu.multiprocessors], &it.problem));
    rows.chain(tuned).sorted_by_key(|(.., it)| [it.n, it.c, it.k, it.input_size[1], it.input_size[2]]).collect()
}

fn registered(kernels: &[Kernel]) -> impl Iterator<Item = &Kernel> {
    kernels.iter().filter(|kernel| kernel.takes.is_some())
}

impl Shared {
    /// Returns the indices of a registered kernel's rules and architectures.
    fn add(&mut self, kernel: &Kernel, fallbacks: &Fallbacks) -> [usize; 2] {
        let rules = (kernel.takes.clone().expect("it is registered"), kernel.accumulator);
        [index_in(&mut self.rules, rules), index_in(&mut self.ranges, architecture_ranges(kernel, fallbacks))]
    }
}

/// An `Entry`.
fn entry(kernel: &Kernel, [rules, ranges]: [usize; 2], linked: bool) -> String {
    let code = if linked { format!("&{}", kernel.symbol) } else { "nullptr".to_owned() };
    let on_device = |launch: &Launch| {
        let Launch { threads, shared_memory, blocks_per_multiprocessor: blocks, passes, workspace_per_block, .. } =
            launch;
        let later = braces(launch.later_block.iter().flat_map(|block| [block.threads, block.shared_memory]));
        let launch = format!("{code}, {threads}, {shared_memory}, {blocks}, {passes}, {workspace_per_block}, {later}");
        format!("{{{launch}}}, {}, nullptr, {{}}", braces(fit(kernel)))
    };
    let start = match &kernel.design {
        Design::Native(design) => on_device(&design.launch),
        Design::Reference => on_device(&REFERENCE_LAUNCH),
        Design::Cutlass(design) => {
            let Speed { products_per_cycle, packs_taps, is_analytic, stages, warps } = Speed::of(design);
            let speed = format!("{products_per_cycle}, {packs_taps}, {is_analytic}, {stages}, {warps}");
            format!("{{nullptr, 0, {}, 0, 0, 0, {{}}}}, {{}}, {code}, {{{speed}}}", staged_bytes(kernel))
        }
    };
    let (backend, conv_kind) = (constant(kernel.backend()), constant(kernel.conv_kind.expect("it is registered")));
    let description = format!("{{\"{}\", {backend}, {conv_kind}}}", kernel.name);
    format!("{{{description}, &kTakes{rules}, kArchitectures{ranges}, {}, {start}}}", braces(kernel.tile))
}

/// The index of `item` in `distinct`, where it is added if it is new.
fn index_in<T: Eq + Hash>(distinct: &mut HashMap<T, usize>, item: T) -> usize {
    let next = distinct.len();
    *distinct.entry(item).or_insert(next)
}

fn in_order<T>(distinct: &HashMap<T, usize>) -> impl Iterator<Item = &T> {
    distinct.iter().sorted_by_key(|(_, index)| **index).map(|(item, _)| item)
}

/// The least and greatest architecture that can run each build of a kernel.
fn architecture_ranges(kernel: &Kernel, fallbacks: &Fallbacks) -> Vec<[u32; 2]> {
    let range = |&Arch { version, features }| match features {
        Features::Specific => [version, version],
        Features::Family => [version, version / 10 * 10 + 9],
        // The library holds PTX of these, which the driver compiles for later GPUs.
        Features::Portable => [version, i32::MAX as u32],
    };
    kernel.architectures.iter().chain(fallbacks.get(kernel.symbol.as_str())).map(range).collect()
}

fn fit(kernel: &Kernel) -> [u32; 6] {
    let Design::Native(design) = &kernel.design else { return [0; 6] };
    let [pad, strip_width] = design.fitted_to.map_or([0; 2], |fit| [fit.pad, fit.strip_width]);
    let cost = design.cost.unwrap_or_default();
    [design.generation, pad, strip_width, cost.precedence, cost.tiled as u32, cost.tile_overhead]
}

/// The operand tiles of a CUTLASS 2.x implicit GEMM. A 3.x kernel fits its one architecture, and a depthwise one checks.
fn staged_bytes(kernel: &Kernel) -> u32 {
    let Design::Cutlass(design) = &kernel.design else { return 0 };
    let Api::V2(v2::Details { form: v2::Form::ImplicitGemm { .. }, .. }) = design.api else { return 0 };
    let [m, n, k] = kernel.tile;
    design.stages * k * (m * kernel.a.element.bits() + n * kernel.b.element.bits()) / 8
}

/// A `Takes`.
fn rules(takes: &Takes, accumulator: DataType) -> String {
    let tensor = |TensorRule { element, layout, alignment, pitched }| {
        let layout = layout.map_or("kEitherLayout".to_owned(), constant);
        format!("{{{}, {layout}, {alignment}, {pitched}}}", constant(element))
    };
    braces(itertools::chain!(
        [takes.max_rank.to_string(), constant(accumulator)],
        [braces([takes.input, takes.filter, takes.output].map(tensor))],
        [takes.channels, takes.output_channels].map(|count| count.unwrap_or(0).to_string()),
        [braces(takes.group_channels.unwrap_or_default())],
        [takes.filter_size, takes.stride, takes.dilation].map(|triple| braces(triple.unwrap_or_default())),
        [format!("{}u", takes.max_tensor_bytes.unwrap_or(0))],
        [format!("Grouping::{}", json!(takes.grouping).as_str().expect("it is a word"))],
        [(takes.fusion == Fusion::Full).to_string()],
    ))
}

/// A `tilegen_problem`.
fn initializer(problem: &Problem) -> String {
    let Problem { conv_kind, n, c, k, groups, epilogue, .. } = *problem;
    let triples =
        [problem.input_size, problem.filter_size, problem.stride, problem.dilation, problem.pad_begin, problem.pad_end];
    let tensor =
        |tensor: Tensor| braces([constant(tensor.element), constant(tensor.layout), tensor.row_pitch.to_string()]);
    let optional = |element: Option<DataType>| constant(element.map_or("no_type", Into::into));
    braces(itertools::chain!(
        [constant(conv_kind)],
        [n, c, k, groups].map(|size| size.to_string()),
        triples.map(braces),
        [constant(problem.accumulator)],
        [problem.input, problem.filter, problem.output].map(tensor),
        [optional(epilogue.bias), optional(epilogue.scale), constant(epilogue.activation)],
    ))
}

/// The C enumerator for a word of the vocabulary.
fn constant(word: impl Into<&'static str>) -> String {
    let mut constant = ["TILEGEN_", word.into()].concat();
    constant.make_ascii_uppercase();
    constant
}

fn braces(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("{{{}}}", items.into_iter().format(", "))
}
