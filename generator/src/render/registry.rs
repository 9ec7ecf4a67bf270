//! The registry's header, and its tables of kernels and choices.

use std::{collections::HashMap, fmt::Display, hash::Hash};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use tilegen_manifest::{
    Arch, DataType, Design, Features, Fusion, Kernel, Manifest, Problem, Takes, Tensor, TensorRule,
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
        takes: Vec<Value>,
    },
    Architectures {
        architectures: Vec<Vec<String>>,
    },
    Entries {
        entries: Vec<Entry<'a>>,
        linked: bool,
    },
    Middle,
    Choices {
        choices: Vec<String>,
    },
    Closing {
        name: &'a str,
        entry_count: usize,
        shared_memory: Vec<[u32; 2]>,
    },
}

/// What entries refer to by index.
#[derive(Default)]
struct Shared {
    rules: HashMap<(Takes, DataType), usize>,
    ranges: HashMap<Vec<[u32; 2]>, usize>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    symbol: &'a str,
    backend: String,
    conv_kind: String,
    /// Indices, since thousands of kernels share a few of each.
    takes: usize,
    architectures: usize,
    tile: String,
    launch: Option<&'a Launch>,
    fit: String,
    speed: Option<Speed>,
    /// Of a kernel with host code.
    shared_memory: u32,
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
        listing.each_batch(&mut |kernels| {
            let entries = entries(kernels, &fallbacks, &mut shared);
            let symbols = entries.iter().filter(|_| linked).map(|entry| (entry.symbol, entry.launch.is_some()));
            write(Piece::Declarations { symbols: symbols.collect() })
        })?;
        write(Piece::Namespace)?;
        for batch in &in_order(&shared.rules).enumerate().chunks(BATCH) {
            let fields = |(index, (takes, accumulator)): (_, &(_, _))| takes_fields(index, takes, *accumulator);
            write(Piece::Rules { takes: batch.map(fields).collect() })?;
        }
        let architectures = in_order(&shared.ranges).map(|list| list.iter().map(braces).collect()).collect();
        write(Piece::Architectures { architectures })?;
        let mut indices: HashMap<_, _> = choices(manifest).map(|(kernel, ..)| (kernel, None)).collect();
        let mut entry_count = 0;
        listing.each_batch(&mut |kernels| {
            let entries = entries(kernels, &fallbacks, &mut shared);
            for entry in &entries {
                if let Some(index) = indices.get_mut(entry.name) {
                    *index = Some(entry_count);
                }
                entry_count += 1;
            }
            write(Piece::Entries { entries, linked })
        })?;
        write(Piece::Middle)?;
        for batch in &choices(manifest).chunks(BATCH) {
            let choice = |(kernel, [architecture, multiprocessors], problem): (&str, [u32; 2], _)| {
                let index = indices[kernel].with_context(|| format!("the chosen `{kernel}` is not in the registry"))?;
                anyhow::Ok(format!("{index}, {architecture}, {multiprocessors}, {}", initializer(problem)))
            };
            write(Piece::Choices { choices: batch.map(choice).try_collect()? })?;
        }
        let shared_memory = Arch::known().map(|arch| [arch.version, shared_memory_kib(arch.version)]);
        write(Piece::Closing {
            name,
            entry_count,
            shared_memory: shared_memory.dedup_by(|a, b| a[1] == b[1]).collect(),
        })
    })
}

/// Each kernel's name, with the architecture and multiprocessors, and the problem that it is chosen for. The rows'
/// kernels come first and are for any number of multiprocessors, so tuned ones override them.
fn choices(manifest: &Manifest) -> impl Iterator<Item = (&str, [u32; 2], &Problem)> {
    let rows = manifest.problems.iter().flat_map(|row| {
        row.kernels.iter().map(|(architecture, kernel)| (kernel.as_str(), [architecture.version, 0], &row.problem))
    });
    let tuned = manifest.choices.iter();
    rows.chain(tuned.map(|it| (it.kernel.as_str(), [it.gpu.architecture, it.gpu.multiprocessors], &it.problem)))
}

fn entries<'a>(kernels: &'a [Kernel], fallbacks: &Fallbacks, Shared { rules, ranges }: &mut Shared) -> Vec<Entry<'a>> {
    let entries = kernels.iter().filter_map(|kernel| {
        let (takes, conv_kind) = (kernel.takes.as_ref()?, kernel.conv_kind?);
        Some(Entry {
            name: &kernel.name,
            symbol: &kernel.symbol,
            backend: constant(kernel.backend()),
            conv_kind: constant(conv_kind),
            takes: index_in(rules, (takes.clone(), kernel.accumulator)),
            architectures: index_in(ranges, architecture_ranges(kernel, fallbacks)),
            tile: braces(kernel.tile),
            launch: match &kernel.design {
                Design::Native(design) => Some(&design.launch),
                Design::Cutlass(_) => None,
                Design::Reference => Some(&REFERENCE_LAUNCH),
            },
            fit: braces(fit(kernel)),
            speed: match &kernel.design {
                Design::Cutlass(design) => Some(Speed::of(design)),
                _ => None,
            },
            shared_memory: staged_bytes(kernel),
        })
    });
    entries.collect()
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

fn takes_fields(index: usize, takes: &Takes, accumulator: DataType) -> Value {
    let tensor = |rule: TensorRule| {
        json!({
            "element": constant(rule.element),
            "layout": rule.layout.map_or("kEitherLayout".to_owned(), constant),
            "alignment": rule.alignment,
            "pitched": rule.pitched,
        })
    };
    json!({
        "index": index,
        "max_rank": takes.max_rank,
        "accumulator": constant(accumulator),
        "tensors": ([takes.input, takes.filter, takes.output].map(tensor)),
        "channels": takes.channels.unwrap_or(0),
    "output_channels": takes.output_channels.unwrap_or(0),
        "filter_size": braces(takes.filter_size.unwrap_or_default()),
        "stride": braces(takes.stride.unwrap_or_default()),
        "dilation": braces(takes.dilation.unwrap_or_default()),
        "max_tensor_bytes": takes.max_tensor_bytes.unwrap_or(0),
        "grouping": takes.grouping,
        "full_epilogue": takes.fusion == Fusion::Full,
    })
}

/// A `tilegen_problem`.
fn initializer(problem: &Problem) -> String {
    let Problem { conv_kind, n, c, k, groups, epilogue, .. } = *problem;
    let triples =
        [problem.input_size, problem.filter_size, problem.stride, problem.dilation, problem.pad_begin, problem.pad_end];
    let tensor =
        |tensor: Tensor| braces([constant(tensor.element), constant(tensor.layout), tensor.row_pitch.to_string()]);
    let optional = |element: Option<DataType>| element.map_or(constant("no_type"), constant);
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
fn constant(word: impl Display) -> String {
    format!("TILEGEN_{word}").to_ascii_uppercase()
}

fn braces(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("{{{}}}", items.into_iter().format(", "))
}
