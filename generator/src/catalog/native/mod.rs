//! Our own kernels: built-in ones, and those fitted to the user's problems. Each algorithm has one planner.

mod candidate;
mod catalogue;
mod direct;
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
use tilegen_manifest::{ConvKind, Problem, Takes, Tensor, TensorLayout};

pub use self::catalogue::Catalogue;
use self::{
    candidate::Candidate,
    generation::Generation,
    table::{FIRST_LAYERS, GROUPED_LAYERS, GROUPED_PRECISIONS, LAYOUTS, PRECISIONS, Precision},
};
use super::Scope;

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
    &direct::Direct,
    &mirror::Mirror,
    &resident::Resident,
    &sliding::Sliding,
    &split_k::SplitK,
    &streamed::Streamed,
];

fn built_in(generation: Generation, &Scope { full, ref conv_kinds, .. }: &Scope) -> impl Iterator<Item = Candidate> {
    let count = if full { usize::MAX } else { 1 };
    iproduct!(conv_kinds.iter().take(count), PRECISIONS.iter().take(count)).flat_map(move |(&conv_kind, precision)| {
        let retyped = move |layer: &Problem, layout| retyped(layer, conv_kind, precision, layout);
        let layers = iproduct!(LAYOUTS.iter().take(count), FIRST_LAYERS);
        let fitted = layers.filter_map(move |(&layout, layer)| likeliest(generation, &retyped(layer, layout)));
        let any = retyped(&FIRST_LAYERS[0], LAYOUTS[0]);
        let grouped = Problem { groups: any.c, k: any.c, ..any };
        fitted.chain(general(generation, any).take(count)).chain(general(generation, grouped).filter(move |_| full))
    })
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
    Problem { conv_kind, input, filter, output, accumulator: precision.filter.accumulator(), ..*layer }
}

/// A row's candidates.
struct RowPlan {
    /// An untuned build's.
    likeliest: Option<Candidate>,
    others: Vec<Candidate>,
    /// A general kernel, if the likeliest needs aligned tensors.
    fallback: Option<Candidate>,
}

fn for_row(generation: Generation, layer: &Problem, wants_others: bool) -> RowPlan {
    let (likeliest, others) = if wants_others {
        let mut ranked = proposed(generation, layer).sorted_by_key(|candidate| !candidate.suits);
        (ranked.next(), ranked.collect())
    } else {
        (likeliest(generation, layer), Vec::new())
    };
    let is_aligned = |Takes { input, output, .. }: &Takes| input.alignment.max(output.alignment) > 1;
    let fallback = likeliest.as_ref().filter(|first| is_aligned(&first.coverage.takes));
    let fallback = fallback.and_then(|_| general(generation, *layer).next());
    RowPlan { likeliest, others, fallback }
}

fn likeliest(generation: Generation, layer: &Problem) -> Option<Candidate> {
    proposed(generation, layer).find_or_first(|candidate| candidate.suits)
}

/// Every algorithm's candidates for a layer. A planner is asked only once those before it are used up.
fn proposed(generation: Generation, layer: &Problem) -> impl Iterator<Item = Candidate> {
    planners_for(*layer).flat_map(move |planner| {
        if is_modest(layer) { planner.fitted(generation, layer) } else { planner.general(generation, layer) }
    })
}

fn general(generation: Generation, layer: Problem) -> impl Iterator<Item = Candidate> {
    planners_for(layer).flat_map(move |planner| planner.general(generation, &layer))
}

fn planners_for(layer: Problem) -> impl Iterator<Item = &'static dyn Planner> {
    let is_plain = [layer.input, layer.filter, layer.output].iter().all(|tensor| LAYOUTS.contains(&tensor.layout))
        && layer.accumulator == layer.filter.element.accumulator();
    PLANNERS.iter().copied().filter(move |planner| is_plain && planner.takes(&layer))
}

/// Whether a kernel can work out its sizes at compile time, where they must not pass 32 bits.
fn is_modest(layer: &Problem) -> bool {
    (0..3).all(|axis| {
        let [filter, stride, dilation, pad] =
            [layer.filter_size, layer.stride, layer.dilation, layer.pad_begin].map(|triple| f64::from(triple[axis]));
        (filter * dilation + stride + pad) * f64::from(layer.c / layer.groups) < f64::from(1 << 24)
    })
}
