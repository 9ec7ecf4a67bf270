//! Plans a layer with few output channels as the layer that goes the other way, which has few input channels.
//!
//! At stride 1, with the filter flipped and the padding complemented, the one's fprop is the other's dgrad, and their
//! wgrads are the same.

use tilegen_manifest::{
    ConvKind, DataType, Problem, Takes, Tensor, TensorLayout,
    native::{Cost, Fit, Tiled},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage, layouts_name, window_name},
    direct::Direct,
    generation::Generation,
    is_modest,
    resident::{self, Resident},
    sliding::{self, Sliding},
    split_k::SplitK,
    tiling,
};

const MOST_OUTPUT_CHANNELS: u32 = 32;

pub struct Mirror;

impl Planner for Mirror {
    fn takes(&self, layer: &Problem) -> bool {
        // dgrad's algorithms do not convert what they load.
        let converts = layer.input.element.is_integer() != layer.filter.element.is_integer();
        tiling::is_dense(layer, layer.conv_kind)
            && !converts
            && layer.k <= MOST_OUTPUT_CHANNELS
            && mirrored(layer).is_some_and(|mirror| is_modest(&mirror))
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let Some(mirror) = mirrored(layer) else { return Vec::new() };
        let candidates = match mirror.conv_kind {
            ConvKind::Fprop => {
                let direct = Direct.takes(&mirror).then(|| Direct.fitted(generation, &mirror));
                direct.into_iter().flatten().chain(Resident.fitted(generation, &mirror)).collect()
            }
            ConvKind::Dgrad => Sliding.fitted(generation, &mirror),
            ConvKind::Wgrad => SplitK.fitted(generation, &mirror),
        };
        let suits = suits(generation, layer);
        candidates.into_iter().map(|it| turned_back(Candidate { suits: it.suits && suits, ..it }, layer)).collect()
    }
}

/// There is none for a layer with strides, or with windows that lie wholly in its padding.
fn mirrored(layer: &Problem) -> Option<Problem> {
    let mut mirror = Problem { c: layer.k, k: layer.c, input: layer.output, output: layer.input, ..*layer };
    mirror.conv_kind = match layer.conv_kind {
        ConvKind::Fprop => ConvKind::Dgrad,
        ConvKind::Dgrad => ConvKind::Fprop,
        ConvKind::Wgrad => ConvKind::Wgrad,
    };
    for axis in 0..3 {
        let reach = (layer.filter_size[axis] - 1).checked_mul(layer.dilation[axis])?;
        mirror.input_size[axis] = layer.output_size()[axis].try_into().ok()?;
        mirror.pad_begin[axis] = reach.checked_sub(layer.pad_begin[axis])?;
        mirror.pad_end[axis] = reach.checked_sub(layer.pad_end[axis])?;
    }
    (layer.stride == [1; 3]).then_some(mirror)
}

/// The rules come from timings of both ways on an H100.
fn suits(generation: Generation, layer: &Problem) -> bool {
    let is_pointwise = layer.filter_size == [1; 3];
    let narrows = if is_pointwise { 8 } else { 2 } * layer.k <= layer.c;
    match layer.conv_kind {
        ConvKind::Fprop if narrows => sliding::reaches(layer),
        ConvKind::Fprop => {
            slides_well(layer, layer.c, layer.input) && (layer.k <= layer.c || resident::must_stream(generation, layer))
        }
        ConvKind::Dgrad => {
            narrows || !sliding::reaches(layer) || layer.k <= layer.c && !slides_well(layer, layer.k, layer.output)
        }
        ConvKind::Wgrad => narrows,
    }
}

/// Whether sliding beats the resident algorithm between equal counts of channels, when it reads so many of a tensor.
/// It does where rows of the filter share loads, and those come in whole chunks and feed tensor cores.
fn slides_well(layer: &Problem, channels: u32, read: Tensor) -> bool {
    let is_chunked = match read.layout {
        TensorLayout::ChannelsFirst => channels >= 12,
        _ => channels.is_multiple_of(128 / read.element.bits()),
    };
    let shares_rows = layer.filter_size[1] > 1 && layer.dilation == [1; 3];
    is_chunked && shares_rows && sliding::reaches(layer) && layer.filter.element != DataType::F32
}

/// The mirror's candidate, in the terms of the layer itself.
fn turned_back(mut candidate: Candidate, layer: &Problem) -> Candidate {
    let Coverage { name, takes, fit, .. } = candidate.coverage;
    // What follows the layouts tells the variant.
    let marks = name.rsplit_once(&layouts_name(&takes)).map_or("", |(_, marks)| marks);
    let takes =
        Takes { input: takes.output, output: takes.input, channels: None, output_channels: Some(layer.k), ..takes };
    let (k, pad, columns) = (layer.k, layer.pad_begin[2], candidate.tile[1]);
    let (window, layouts, strip_width) =
        (window_name(layer), layouts_name(&takes), fit.map_or(0, |fit| fit.strip_width));
    let name = format!("fixed_channels_k{k}_{window}_p{pad}_w{strip_width}_c{columns}_{layouts}{marks}_mirrored");
    if layer.conv_kind == ConvKind::Wgrad {
        // Each warp has a sum for each channel of the bias's gradient.
        candidate.launch.workspace_per_block += candidate.launch.threads / 32 * 4 * k;
    }
    Candidate {
        coverage: Coverage { name, conv_kind: layer.conv_kind, takes, fit: Some(Fit { pad, strip_width }) },
        // It comes before the kernels that are fitted to twice as many input channels.
        cost: Cost { precedence: 4 * k - 1, tiled: Tiled::InputChannels, ..candidate.cost },
        ..candidate
    }
}
