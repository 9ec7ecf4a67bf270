//! Plans the forward pass over planes as multiply-adds on columns of the input.

use std::cmp::Reverse;

use tilegen_manifest::{
    ConvKind, DataType, Problem,
    native::{Algorithm, Launch},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage},
    generation::Generation,
    resident, tiling,
};

/// What a thread has registers for, in a block of three warpgroups.
const MOST_SUMS: u32 = 112;

pub struct Direct;

impl Planner for Direct {
    fn takes(&self, layer: &Problem) -> bool {
        let is_float = [layer.input, layer.output].iter().all(|tensor| !tensor.element.is_integer());
        let shares_rows = layer.stride[1] <= layer.filter_size[1].min(4) && layer.dilation == [1; 3];
        tiling::is_dense(layer, ConvKind::Fprop) && is_float && tiling::pixel_elements(layer) == 1 && shares_rows
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let filter_bytes = |columns: u32| {
            let height = u64::from(layer.filter_size[1]);
            (tiling::taps(layer) / height).saturating_mul(4 * (height * u64::from(columns)).next_multiple_of(4))
        };
        let fitting = [16, 8, 4, 2, 1].into_iter().filter(|&it| filter_bytes(it) <= generation.shared_memory.into());
        let candidate = |columns: u32| {
            let height = layer.output_size()[1];
            // Each stack of rows costs as much as one more row would.
            let cost = |&rows: &u32| (height.div_ceil(rows.into()) * u64::from(rows + 1), Reverse(rows));
            let rows = (1..=(MOST_SUMS / columns).min(8)).min_by_key(cost).expect("a thread has room for a row");
            let mut coverage = Coverage::fixed_channels(layer, 32, columns);
            coverage.name += &format!("{}{rows}", tiling::DIRECT);
            // What the filter leaves of shared memory is L1 cache, of which a warp needs more where it strides.
            let warpgroups = if layer.stride[2] > 1 { 2 } else { 3 };
            let launch = Launch { shared_memory: filter_bytes(columns) as u32, ..generation.persistent(warpgroups) };
            Candidate {
                algorithm: Algorithm::Direct { rows, columns },
                coverage,
                tile: [launch.threads * rows, columns, 1],
                launch,
                cost: tiling::fitted_cost(layer, 2),
                suits: columns >= layer.k.min(8) && suits(generation, layer),
            }
        };
        tiling::cheapest(fitting, layer.k, 2).into_iter().map(candidate).collect()
    }
}

/// The rules come from timings of both ways on an H100.
fn suits(generation: Generation, layer: &Problem) -> bool {
    let is_exact = layer.filter.element == DataType::F32;
    // An MMA has eight columns or more, which tensor cores make up for only where the input is cheap to gather.
    let wastes_columns =
        layer.k <= 4 && is_exact || layer.k == 1 && layer.filter.element.bits() == 32 && layer.stride[2] > 2;
    let shares_columns = layer.filter_size[1] > 1 && layer.output_size()[1] >= 4;
    shares_columns
        && (wastes_columns || (is_exact || layer.c.max(layer.k) == 1) && resident::must_stream(generation, layer))
}
