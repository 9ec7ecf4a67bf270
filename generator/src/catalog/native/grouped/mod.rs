//! Plans depthwise and grouped layers. Two algorithms compete by their estimated times, and a plain one takes the rest.

mod layer;
mod planar;
mod rolling;
mod tiling;

use itertools::Itertools;
use tilegen_manifest::{
    ConvKind,
    DataType::{F32, U8},
    Grouping, Problem, Takes, TensorLayout, TensorRule,
    native::{Algorithm, Cost, Engine, Fit},
};

use self::{
    layer::Layer,
    tiling::{Block, Tiling},
};
use super::{
    Planner,
    candidate::{Candidate, Coverage, layouts_name, window_name, window_takes},
    generation::Generation,
    tiling::has_native_types,
};

/// The tilings of a layer that `tune` tries.
const CANDIDATES: usize = 3;

/// Wider groups are matrix products that other kernels are for.
const WIDEST_GROUP: u32 = 32;

pub struct Grouped;

impl Planner for Grouped {
    fn takes(&self, layer: &Problem) -> bool {
        has_native_types(layer) && (layer.groups > 1 || is_like_a_group(layer))
    }

    fn fitted(&self, generation: Generation, problem: &Problem) -> Vec<Candidate> {
        let layer = Layer::new(problem, true);
        let named = |tiling| {
            let mut candidate = candidate(&layer, &tiling, 0);
            candidate.coverage.name += &tiling_name(&tiling);
            candidate
        };
        let fitted = ranked(generation, &layer).into_iter().map(named).collect_vec();
        if fitted.is_empty() { self.general(generation, problem) } else { fitted }
    }

    fn general(&self, _: Generation, problem: &Problem) -> Vec<Candidate> {
        let block = Block { threads: 256, resident: 4 };
        // A sum for each warp.
        let sums = block.warps();
        let tiling = Tiling {
            algorithm: Algorithm::Plain,
            block,
            shared_memory: 4 * sums,
            width: 1,
            pixels: block.threads,
            sums,
            cycles: 0.0,
        };
        let mut coverage = Coverage { name: "grouped_plain".to_owned(), ..Coverage::few_channels(problem, 1) };
        coverage.takes.grouping = Grouping::Any;
        let candidate = Candidate {
            algorithm: tiling.algorithm,
            coverage,
            tile: [block.threads as u32, 1, 1],
            launch: tiling.launch(&Layer::new(problem, false)),
            cost: Cost { precedence: 3 << 29, ..Cost::default() },
            suits: true,
        };
        if problem.groups > 1 { vec![candidate] } else { Vec::new() }
    }
}

/// Whether a layer in one group is faster here than with the algorithms for those, by timings of both on an H100:
/// a single channel, or the gradient of a small filter that one MMA covers for each tap.
fn is_like_a_group(layer: &Problem) -> bool {
    let fills_an_mma = [layer.c, layer.k].iter().all(|channels| (9..=16).contains(channels) && channels % 4 == 0);
    let is_small = layer.filter_size.into_iter().fold(1, u32::saturating_mul) <= 9 && layer.input.element.bits() == 16;
    layer.c.max(layer.k) == 1 || layer.conv_kind == ConvKind::Wgrad && fills_an_mma && is_small
}

/// What a built-in kernel for any number of groups is for. It needs no planning, and so costs nothing to list.
pub fn built_in_coverage(problem: &Problem) -> Coverage {
    let layer = Layer::new(problem, false);
    let mut coverage = coverage(&layer, 0);
    coverage.name += &format!("_w{}", problem.output_size()[2]);
    coverage
}

pub fn built_in(generation: Generation, problem: &Problem) -> Candidate {
    let layer = Layer::new(problem, false);
    let tiling = ranked(generation, &layer).into_iter().next().expect("each built-in layer has a tiling");
    let mut candidate = candidate(&layer, &tiling, 1 << 29);
    candidate.coverage.name = built_in_coverage(problem).name;
    candidate
}

fn engine_of(tiling: &Tiling) -> (&'static str, Engine) {
    match tiling.algorithm {
        Algorithm::Rolling { engine, .. } => ("rolling", engine),
        Algorithm::Planar { engine, .. } => ("planar", engine),
        _ => unreachable!("there is no other tiling"),
    }
}

/// The best few that differ in more than details, and the best with each engine.
fn ranked(generation: Generation, layer: &Layer) -> Vec<Tiling> {
    if !is_within_reach(layer) {
        return Vec::new();
    }
    let has_tensor_cores = generation.version >= 80 && layer.operand() != F32 && !layer.operand().is_integer();
    let tilings = [rolling::tilings, planar::tilings].map(|tilings| tilings(generation, layer, has_tensor_cores));
    let shape = |it: &Tiling| (it.width, it.pixels * it.block.resident / it.block.threads);
    let mut kept: Vec<Tiling> = Vec::new();
    for tiling in tilings.iter().flatten().sorted_by(|a, b| a.cycles.total_cmp(&b.cycles)) {
        let mut alike = kept.iter().filter(|other| engine_of(other) == engine_of(tiling));
        if alike.all(|other| kept.len() < CANDIDATES && shape(other) != shape(tiling)) {
            kept.push(tiling.clone());
        }
    }
    kept
}

/// The tiled kernels convert no bytes, add integers as exact floats, and keep a window in shared memory.
fn is_within_reach(layer: &Layer) -> bool {
    let Problem { n, c, k, groups, input, filter, .. } = layer.problem;
    let is_exact = !filter.element.is_integer() || layer.taps() * layer.source.group_channels <= 512;
    let converts = input.element == U8 && !filter.element.is_integer() && !layer.is_wgrad();
    let is_small = layer.axes().iter().all(|axis| axis.span <= 1 << 10 && axis.stride <= 64);
    n > 0 && c.max(k) / groups <= WIDEST_GROUP && is_small && is_exact && !converts && layer.bytes() < 2e12
}

fn candidate(layer: &Layer, tiling: &Tiling, precedence: u32) -> Candidate {
    Candidate {
        algorithm: tiling.algorithm,
        coverage: coverage(layer, tiling.width as u32),
        // Each target channel is a product of its own.
        tile: [tiling.pixels as u32, 1, (layer.taps() * layer.source.group_channels) as u32],
        launch: tiling.launch(layer),
        cost: Cost { precedence, ..Cost::default() },
        suits: true,
    }
}

fn coverage(layer: &Layer, strip_width: u32) -> Coverage {
    let problem @ Problem { conv_kind, c, k, groups, .. } = &layer.problem;
    let window = window_takes(problem);
    let aligned = |rule: TensorRule, layout| match layout {
        TensorLayout::ChannelsFirst => rule,
        _ => TensorRule { alignment: (layer.alignment as u32).min(128 / rule.element.bits()), ..rule },
    };
    let output = TensorRule { layout: (*k > 1).then_some(problem.output.layout), ..window.output };
    let takes = Takes {
        input: aligned(window.input, problem.input.layout),
        output: aligned(output, problem.output.layout),
        channels: layer.has_fixed_channels.then_some(*c),
        group_channels: Some([c / groups, k / groups]),
        grouping: Grouping::Any,
        ..window
    };
    let family = match [c / groups, k / groups] {
        [1, 1] => "depthwise".to_owned(),
        [group_c, group_k] => format!("grouped_g{group_c}x{group_k}"),
    };
    let channels = takes.channels.map_or(String::new(), |c| format!("_c{c}"));
    let alignment = if layer.alignment > 1 { format!("_align{}", layer.alignment) } else { String::new() };
    let (window, pad, layouts) = (window_name(problem), problem.pad_begin[2], layouts_name(&takes));
    let name = format!("{family}{channels}_{window}_p{pad}_{layouts}{alignment}");
    Coverage { name, conv_kind: *conv_kind, takes, fit: Some(Fit { pad, strip_width }) }
}

/// All that a tiling does not share with others of its layer.
fn tiling_name(&Tiling { algorithm, block, width, .. }: &Tiling) -> String {
    let shape = match algorithm {
        Algorithm::Rolling { engine, vector, bundles, .. } => format!("rolling_{engine}_w{width}_v{vector}_b{bundles}"),
        Algorithm::Planar { engine, planes, images, tile: [depth, height, width], run, .. } => {
            format!("planar_{engine}_{images}x{planes}x{depth}x{height}x{width}_r{run}")
        }
        _ => unreachable!("there is no other tiling"),
    };
    format!("_{shape}_t{}x{}", block.threads, block.resident)
}
