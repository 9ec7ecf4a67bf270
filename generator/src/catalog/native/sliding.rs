//! Plans dgrad as a window that slides down dy, with the filter in shared memory.

use tilegen_manifest::{
    ConvKind, Problem,
    native::{Algorithm, Cost, Tiled},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage},
    generation::Generation,
    tiling,
};

/// The columns of dy that a warpgroup slides down, whatever the layer.
pub const STRIP_WIDTH: u32 = 64;

/// Two consumers keep up with the producer. More would widen a block's band, and so shorten its slide.
const WARPGROUPS: u32 = 3;

pub struct Sliding;

impl Planner for Sliding {
    fn takes(&self, layer: &Problem) -> bool {
        tiling::is_dense(layer, ConvKind::Dgrad)
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let cell_values = layer.stride.iter().fold(layer.c, |values, &stride| values.saturating_mul(stride));
        let bits = layer.filter.element.bits();
        let usual_k = layer.k.clamp(256 / bits, 4096).next_power_of_two();
        // Patches slide only in one part, which leaves a quarter of shared memory to dy.
        let most_values_of_patch = (generation.shared_memory * 3 / 4 / (usual_k * bits / 8)).min(128);
        if cell_values > if layer.filter_size == layer.stride { most_values_of_patch } else { 1024 } {
            return Vec::new();
        }
        let coverage = Coverage::fixed_channels(layer, STRIP_WIDTH, usual_k);
        vec![candidate(generation, layer, coverage, usual_k, tiling::fitted_cost(layer, 32))]
    }

    fn general(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        vec![candidate(generation, layer, Coverage::few_channels(layer, 8), 8, tiling::general_cost(Tiled::CellValues))]
    }
}

/// Whether a band's columns cover a window's width. A kernel streams the layers where they do not.
pub fn reaches(layer: &Problem) -> bool {
    u64::from(layer.filter_size[2] - 1) * u64::from(layer.dilation[2]) <= 32 * u64::from(layer.stride[2])
}

fn candidate(generation: Generation, layer: &Problem, coverage: Coverage, usual_k: u32, cost: Cost) -> Candidate {
    let launch = generation.persistent(WARPGROUPS);
    let tile = tiling::tile(layer, &launch, usual_k);
    Candidate { algorithm: Algorithm::Sliding { usual_k }, coverage, tile, launch, cost, suits: true }
}
