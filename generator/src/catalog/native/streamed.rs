//! Plans fprop and dgrad as plain GEMMs, with both operands streamed through shared memory.

use tilegen_manifest::{
    ConvKind, DataType, Problem,
    native::{Algorithm, Cost, Tiled},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage},
    generation::Generation,
    sliding, tiling,
};

/// Each tile copies the pixels again, which costs as much as so many more columns would.
const TILE_OVERHEAD: u32 = 96;

pub struct Streamed;

impl Planner for Streamed {
    fn takes(&self, layer: &Problem) -> bool {
        tiling::is_dense(layer, ConvKind::Fprop) || tiling::is_dense(layer, ConvKind::Dgrad)
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let is_exact = layer.filter.element == DataType::F32;
        // dgrad's columns are the values of a cell that its windows cover.
        let (columns, widest, strip_width) = if layer.conv_kind == ConvKind::Dgrad {
            let covered = (0..3).filter(|&axis| layer.filter_size[axis] >= layer.stride[axis]);
            let values = covered.fold(layer.c, |values, axis| values.saturating_mul(layer.stride[axis]));
            (values, if generation.version >= 90 && !is_exact { 192 } else { 64 }, sliding::STRIP_WIDTH)
        } else {
            (
                layer.k,
                if is_exact { 64 } else { generation.widest_tile },
                tiling::strip_widths(layer, tiling::WIDEST_STRIP)[0],
            )
        };
        // Panels are filled 64 rows at a time, so 96 is only for where 128 do not fit.
        let widths = tiling::widths(widest).filter(|&width| width == widest || width != 96);
        let fit = |columns| {
            let mut coverage = Coverage::fixed_channels(layer, strip_width, columns);
            coverage.name += tiling::STREAMED;
            let mut cost = tiling::fitted_cost(layer, TILE_OVERHEAD);
            if layer.conv_kind == ConvKind::Dgrad {
                // It yields to a sliding kernel, which is built only where it suits.
                cost = Cost { precedence: cost.precedence + 1, tiled: Tiled::CellValues, ..cost };
            }
            candidate(generation, layer, coverage, columns, cost)
        };
        tiling::cheapest(widths, columns, TILE_OVERHEAD).into_iter().map(fit).collect()
    }

    /// The general resident kernels can stream the forward pass.
    fn general(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let (coverage, cost) = (Coverage::few_channels(layer, 64), tiling::general_cost(Tiled::CellValues));
        Vec::from_iter((layer.conv_kind == ConvKind::Dgrad).then(|| candidate(generation, layer, coverage, 64, cost)))
    }
}

fn candidate(generation: Generation, layer: &Problem, coverage: Coverage, columns: u32, cost: Cost) -> Candidate {
    let launch = generation.persistent(generation.roomy_warpgroups());
    let tile = tiling::tile(layer, &launch, columns);
    Candidate { algorithm: Algorithm::Streamed { columns }, coverage, tile, launch, cost, suits: true }
}
