//! Our own kernels: built-in ones, and those fitted to the user's problems.

mod dgrad;
mod instance;
mod sizing;
mod table;
mod wgrad;

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    ConvKind,
    DataType::{self, Bf16, F16, F32, S8, S32, Tf32, U8},
    Operation, Problem, Tensor, TensorLayout,
    native::Fit,
};

use self::{
    instance::{Fixed, Instance},
    sizing::{Generation, Sizing},
    table::{FEW_CHANNELS_COLUMNS, FIRST_LAYERS, LAYOUTS, PRECISIONS, Precision},
};
use super::{Scope, Sink};

pub fn enumerate(scope: &Scope, sink: &mut dyn Sink) {
    let served = scope.architectures.iter().filter_map(|&architecture| Generation::serving(architecture));
    let generations = served.unique().into_group_map().into_iter().sorted_by_key(|(generation, _)| generation.version);
    for (generation, architectures) in generations {
        let fitted = scope.problems.iter().filter_map(|layer| fit(generation, layer));
        let wants_built_in = scope.full || scope.problems.is_empty();
        let built_in = if wants_built_in { built_in(generation, scope) } else { Vec::new() };
        for instance in fitted.chain(built_in).unique().filter(|instance| is_in(scope, instance)) {
            let name = instance.name();
            sink.offer(&name, &|| instance.kernel(&name, &architectures));
        }
    }
}

fn is_in(scope: &Scope, instance: &Instance) -> bool {
    let has = |operation| scope.operations.contains(&operation);
    let takes_any_rank = instance.fixed.is_none();
    scope.conv_kinds.contains(&instance.conv_kind)
        && (has(instance.operation()) || takes_any_rank && has(Operation::Conv3d))
}

fn built_in(generation: Generation, &Scope { full, ref conv_kinds, .. }: &Scope) -> Vec<Instance> {
    fn chosen<T>(table: &[T], full: bool) -> &[T] {
        if full { table } else { &table[..1] }
    }
    let mut instances = Vec::new();
    for (&conv_kind, &precision) in iproduct!(chosen(conv_kinds, full), chosen(PRECISIONS, full)) {
        if !is_supported(conv_kind, precision) {
            continue;
        }
        instances.extend(iproduct!(chosen(LAYOUTS, full), FIRST_LAYERS).filter_map(|(&layout, layer)| {
            let [input, filter, output] =
                [precision.input, precision.filter, precision.output].map(|element| Tensor::packed(element, layout));
            let accumulator = accumulator_of(precision);
            fit(generation, &Problem { conv_kind, input, filter, output, accumulator, ..*layer })
        }));
        let widths = match conv_kind {
            ConvKind::Wgrad => wgrad::FEW_CHANNELS_COLUMNS,
            ConvKind::Dgrad => dgrad::FEW_CHANNELS_COLUMNS,
            ConvKind::Fprop => FEW_CHANNELS_COLUMNS,
        };
        instances.extend(chosen(widths, full).iter().map(|&columns| {
            let sizing = match conv_kind {
                ConvKind::Dgrad => dgrad::few_channels(generation, columns),
                _ => Sizing::few_channels(generation, columns),
            };
            Instance { conv_kind, generation, precision, fixed: None, sizing }
        }));
    }
    instances
}

/// The fixed-channels kernel for a layer, if native kernels can do it at all.
fn fit(generation: Generation, layer: &Problem) -> Option<Instance> {
    let precision =
        Precision { input: layer.input.element, filter: layer.filter.element, output: layer.output.element };
    let is_plain = |tensor: Tensor| LAYOUTS.contains(&tensor.layout);
    let is_possible = is_supported(layer.conv_kind, precision)
        && layer.accumulator == accumulator_of(precision)
        && layer.groups == 1
        && [layer.input, layer.filter, layer.output].into_iter().all(is_plain);
    if !is_possible {
        return None;
    }
    let (sizing, strip_width) = match layer.conv_kind {
        ConvKind::Dgrad => (dgrad::fitted(generation, layer), dgrad::STRIP_WIDTH),
        ConvKind::Wgrad => (wgrad::fitted(generation, layer), sizing::strip_width(layer)),
        ConvKind::Fprop => (Sizing::fitted(generation, layer), sizing::strip_width(layer)),
    };
    Some(Instance {
        conv_kind: layer.conv_kind,
        generation,
        precision,
        fixed: Some(Fixed {
            operation: layer.operation(),
            channels: layer.c,
            filter_size: layer.filter_size,
            stride: layer.stride,
            dilation: layer.dilation,
            input_layout: if layer.c == 1 { TensorLayout::ChannelsLast } else { layer.input.layout },
            output_layout: layer.output.layout,
            fit: Fit { pad: layer.pad_begin[2], strip_width },
        }),
        sizing,
    })
}

fn is_supported(conv_kind: ConvKind, Precision { input, filter, output }: Precision) -> bool {
    let is_float = |element| matches!(element, F16 | Bf16 | Tf32 | F32);
    match conv_kind {
        ConvKind::Fprop => {
            let multiplies = is_float(filter) && input == filter || filter == S8 && input == S8;
            let takes_bytes = input == U8 && (is_float(filter) || filter == S8);
            (multiplies || takes_bytes) && (is_float(output) || matches!(output, S8 | U8))
        }
        ConvKind::Dgrad => is_float(filter) && output == filter && is_float(input),
        ConvKind::Wgrad => is_float(input) && output == input && (filter == input || filter == F32),
    }
}

fn accumulator_of(precision: Precision) -> DataType {
    if precision.filter.is_integer() { S32 } else { F32 }
}
