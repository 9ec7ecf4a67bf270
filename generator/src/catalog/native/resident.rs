//! Plans the forward pass for a filter that stays in shared memory.

use itertools::iproduct;
use tilegen_manifest::{
    ConvKind, DataType, Problem,
    native::{Algorithm, Tiled},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage},
    generation::Generation,
    tiling::{self, pixel_elements, taps},
};

/// Each tile gathers the input again, which costs as much as so many more channels would.
pub const TILE_OVERHEAD: u32 = 16;

pub struct Resident;

impl Planner for Resident {
    fn takes(&self, layer: &Problem) -> bool {
        tiling::is_dense(layer, ConvKind::Fprop)
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let filter_bytes = taps(layer).saturating_mul((layer.filter.element.bits() / 8).into());
        // The columns that leave the three patches two to three fifths of shared memory.
        let fifth = u64::from(generation.shared_memory) / 5;
        let patches = least_patch_bytes(layer).saturating_mul(3).clamp(2 * fifth, 3 * fifth);
        let room = ((5 * fifth - patches) / filter_bytes) as u32;
        if room < if layer.k > 128 { 64 } else { layer.k.clamp(8, 32) } {
            return Vec::new();
        }
        // Streaming copies each window whole, which costs nothing more where they do not overlap.
        let is_large_gemm = filter_bytes >= 512 && (0..3).all(|axis| layer.filter_size[axis] <= layer.stride[axis]);
        // Multiply-adds need two tiles of pixels a warp to keep up, which only narrow tiles leave registers for.
        let is_exact = layer.filter.element == DataType::F32;
        let widths = tiling::widths(room.min(if is_exact { 32 } else { 128 }));
        let candidate = |(strip_width, columns)| {
            // Long windows gain more from registers than from a further warpgroup.
            let is_light = columns <= 64 && !is_exact && filter_bytes < 640;
            let launch =
                generation.persistent(if is_light { generation.warpgroups } else { generation.roomy_warpgroups() });
            Candidate {
                algorithm: Algorithm::Resident { columns },
                coverage: Coverage::fixed_channels(layer, strip_width, columns),
                tile: tiling::tile(layer, &launch, columns),
                launch,
                cost: tiling::fitted_cost(layer, if is_large_gemm { 512 } else { TILE_OVERHEAD }),
                suits: !is_large_gemm,
            }
        };
        iproduct!(tiling::strip_widths(layer), tiling::cheapest(widths, layer.k, TILE_OVERHEAD))
            .map(candidate)
            .collect()
    }

    /// These stream a filter that does not fit. Run-time geometry takes registers, and so a warpgroup.
    fn general(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let launch = generation.persistent(generation.roomy_warpgroups());
        let candidate = |columns| Candidate {
            algorithm: Algorithm::Resident { columns },
            coverage: Coverage::few_channels(layer, columns),
            tile: tiling::tile(layer, &launch, columns),
            launch: launch.clone(),
            cost: tiling::general_cost(Tiled::OutputChannels),
            suits: true,
        };
        [64, 32, 8].map(candidate).into()
    }
}

/// Roughly, for one row of 32 output pixels. Each line is padded by about 128 bytes.
fn least_patch_bytes(layer: &Problem) -> u64 {
    let [width, stride, dilation] = [layer.filter_size, layer.stride, layer.dilation].map(|axes| u64::from(axes[2]));
    let pixel_bytes = pixel_elements(layer) * u64::from(layer.filter.element.bits() / 8);
    let line = (32 * stride + width * dilation).saturating_mul(pixel_bytes).saturating_add(128);
    (taps(layer) / width / pixel_elements(layer)).saturating_mul(line)
}
