//! Our own kernels: built-in ones, and those fitted to the user's problems. Each algorithm has one planner.

mod candidate;
mod generation;
mod grouped;
mod mirror;
mod resident;
mod sliding;
mod split_k;
mod streamed;
mod table;
mod tiling;

use itertools::{Itertools, iproduct};
use tilegen_manifest::{ConvKind, DataType, Problem, Takes, Tensor, TensorLayout};

use self::{
    candidate::Candidate,
    generation::Generation,
    table::{FIRST_LAYERS, GROUPED_LAYERS, GROUPED_PRECISIONS, LAYOUTS, PRECISIONS, Precision},
};
use super::{Scope, Sink};

/// An algorithm's one place for choices. Each list of candidates has the likeliest first.
trait Planner {
    /// Whether the algorithm can compute a layer at all. Its layouts are channels last or first.
    fn takes(&self, layer: &Problem) -> bool;

    /// Kernels that are compiled for the geometry of a layer that it takes.
    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate>;

    /// Kernels that read such a layer's geometry at run time.
    fn general(&self, _generation: Generation, _layer: &Problem) -> Vec<Candidate> {
        Vec::new()
    }
}

/// An untuned build takes the first candidate that suits, in this order.
const PLANNERS: &[&dyn Planner] = &[
    &grouped::Grouped,
    &mirror::Mirror,
    &resident::Resident,
    &sliding::Sliding,
    &split_k::SplitK,
    &streamed::Streamed,
];

pub fn enumerate(scope: &Scope, sink: &mut dyn Sink) {
    let served = scope.architectures.iter().filter_map(|&architecture| Generation::serving(architecture));
    let generations = served.unique().into_group_map().into_iter().sorted_by_key(|(generation, _)| generation.version);
    let per_layer = if scope.full { usize::MAX } else { 1 };
    for (generation, architectures) in generations {
        let fitted = scope.problems.iter().flat_map(|layer| for_row(generation, layer, per_layer));
        let wants_built_in = scope.full || scope.problems.is_empty();
        let built_in = if wants_built_in { built_in(generation, scope) } else { Vec::new() };
        let wanted = fitted.chain(built_in).filter(|candidate| {
            scope.conv_kinds.contains(&candidate.coverage.conv_kind) && candidate.coverage.is_among(&scope.operations)
        });
        let named = wanted.map(|candidate| (candidate.coverage.kernel_name(generation), candidate));
        for (name, candidate) in named.unique_by(|(name, _)| name.clone()) {
            sink.offer(&name, &|| candidate.kernel(generation, &architectures));
        }
        for layer in built_in_grouped(scope) {
            let coverage = grouped::built_in_coverage(&layer);
            if coverage.is_among(&scope.operations) {
                let kernel = || grouped::built_in(generation, &layer).kernel(generation, &architectures);
                sink.offer(&coverage.kernel_name(generation), &kernel);
            }
        }
    }
}

fn built_in(generation: Generation, &Scope { full, ref conv_kinds, .. }: &Scope) -> Vec<Candidate> {
    let count = if full { usize::MAX } else { 1 };
    let mut candidates = Vec::new();
    for (&conv_kind, precision) in iproduct!(conv_kinds.iter().take(count), PRECISIONS.iter().take(count)) {
        let retyped = |layer: &Problem, layout| retyped(layer, conv_kind, precision, layout);
        for (&layout, layer) in iproduct!(LAYOUTS.iter().take(count), FIRST_LAYERS) {
            candidates.extend(ranked(generation, &retyped(layer, layout)).next());
        }
        let any = retyped(&FIRST_LAYERS[0], LAYOUTS[0]);
        candidates.extend(planners_for(&any).flat_map(|planner| planner.general(generation, &any)).take(count));
        let grouped = Problem { groups: any.c, k: any.c, ..any };
        let plain = planners_for(&grouped).flat_map(|planner| planner.general(generation, &grouped));
        candidates.extend(plain.filter(|_| full));
    }
    candidates
}

/// Those that only a filter selects.
fn built_in_grouped(scope: &Scope) -> impl Iterator<Item = Problem> {
    let layers = iproduct!(&scope.conv_kinds, GROUPED_PRECISIONS, GROUPED_LAYERS).filter(|_| scope.full);
    let layers = layers.flat_map(|(&conv_kind, precision, (layer, widths))| {
        let sizes = [(LAYOUTS[0], widths[0])].into_iter().chain(widths.iter().map(|&width| (LAYOUTS[1], width)));
        sizes.map(move |(layout, width)| retyped(&table::with_width(layer, width), conv_kind, precision, layout))
    });
    layers.filter(tiling::has_native_types)
}

fn retyped(layer: &Problem, conv_kind: ConvKind, precision: &Precision, layout: TensorLayout) -> Problem {
    let [input, filter, output] =
        [precision.input, precision.filter, precision.output].map(|element| Tensor::packed(element, layout));
    Problem { conv_kind, input, filter, output, accumulator: accumulator_of(precision.filter), ..*layer }
}

/// So many of a row's candidates. If they need aligned tensors, a general kernel is there for the others.
fn for_row(generation: Generation, layer: &Problem, count: usize) -> Vec<Candidate> {
    let mut candidates = ranked(generation, layer).take(count).collect_vec();
    let is_aligned = |Takes { input, output, .. }: &Takes| input.alignment.max(output.alignment) > 1;
    if candidates.first().is_some_and(|first| is_aligned(&first.coverage.takes)) {
        candidates.extend(planners_for(layer).flat_map(|planner| planner.general(generation, layer)).take(1));
    }
    candidates
}

/// Every algorithm's candidates for a layer, with an untuned build's first.
fn ranked(generation: Generation, layer: &Problem) -> impl Iterator<Item = Candidate> + use<> {
    let candidates = planners_for(layer).flat_map(|planner| {
        if is_modest(layer) { planner.fitted(generation, layer) } else { planner.general(generation, layer) }
    });
    candidates.sorted_by_key(|candidate| !candidate.suits)
}

fn planners_for(layer: &Problem) -> impl Iterator<Item = &'static dyn Planner> {
    let is_plain = [layer.input, layer.filter, layer.output].iter().all(|tensor| LAYOUTS.contains(&tensor.layout))
        && layer.accumulator == accumulator_of(layer.filter.element);
    PLANNERS.iter().copied().filter(move |planner| is_plain && planner.takes(layer))
}

/// Whether a kernel can work out its sizes at compile time, where they must not pass 32 bits.
fn is_modest(layer: &Problem) -> bool {
    (0..3).all(|axis| {
        let [filter, stride, dilation, pad] =
            [layer.filter_size, layer.stride, layer.dilation, layer.pad_begin].map(|triple| f64::from(triple[axis]));
        (filter * dilation + stride + pad) * f64::from(layer.c / layer.groups) < f64::from(1 << 24)
    })
}

fn accumulator_of(filter: DataType) -> DataType {
    if filter.is_integer() { DataType::S32 } else { DataType::F32 }
}
