//! The plain convolutions that check the others.

use itertools::iproduct;
use tilegen_manifest::{
    ConvKind,
    DataType::{self, *},
    Design, Fusion, Grouping, Kernel, Layout, Operand, Operation, Takes, TensorRule,
};

use super::{Scope, Sink};

const SOURCE: &str = "src/reference/convolutions.cu";

/// The types of `a`, `b`, the accumulator and the result.
type Precision = [DataType; 4];

const EVERY_KIND: &[Precision] = &[
    [F16, F16, F16, F16],
    [F16, F16, F32, F16],
    [F16, F16, F32, F32],
    [Bf16, Bf16, F32, Bf16],
    [Bf16, Bf16, F32, F32],
    [Tf32, Tf32, F32, Tf32],
    [Tf32, Tf32, F32, F32],
    [F32, F32, F32, F32],
    [Cf32, Cf32, Cf32, Cf32],
];

const FORWARD_ONLY: &[Precision] = &[
    [S8, S8, S32, S32],
    [S8, S8, S32, S8],
    [U8, U8, S32, S32],
    [U8, U8, S32, S8],
    [S4, S4, S32, S32],
    [S4, S4, S32, S4],
    [U4, U4, S32, S32],
    [U4, U4, S32, U4],
    [U8, U8, S32, U8],
    [U8, S8, S32, S8],
    [U8, S8, S32, U8],
    [U8, F16, F32, F16],
    [U8, Bf16, F32, Bf16],
    [E4m3, E4m3, F32, E4m3],
    [E4m3, E4m3, F32, F32],
    [E5m2, E5m2, F32, E5m2],
    [E5m2, E5m2, F32, F32],
];

pub fn enumerate(scope: &Scope, sink: &mut dyn Sink) {
    let ranks = [(Operation::Conv2d, Layout::Nhwc), (Operation::Conv3d, Layout::Ndhwc)];
    let ranks = ranks.into_iter().filter(|(operation, _)| scope.operations.contains(operation));
    for ((operation, layout), &conv_kind) in iproduct!(ranks, &scope.conv_kinds) {
        let more = if conv_kind == ConvKind::Fprop { FORWARD_ONLY } else { &[] };
        for &precision @ [a, b, accumulator, c] in EVERY_KIND.iter().chain(more) {
            let name = format!("reference_{operation}_{conv_kind}_{a}_{b}_{accumulator}_{c}_{layout}");
            let operand = |element| Operand { element, layout, alignment: 1 };
            sink.offer(&name, &|| Kernel {
                name: name.clone(),
                operation,
                conv_kind: Some(conv_kind),
                a: operand(a),
                b: operand(b),
                c: operand(c),
                accumulator,
                tile: [1; 3],
                channels: None,
                architectures: scope.architectures.clone(),
                design: Design::Reference,
                takes: Some(takes(operation, conv_kind, precision)),
                source: SOURCE.to_owned(),
                symbol: String::new(),
                builds: Vec::new(),
            });
        }
    }
}

fn takes(operation: Operation, conv_kind: ConvKind, [a, b, _, c]: Precision) -> Takes {
    let [input, filter, output] = conv_kind.tensors([a, b, c]);
    let rule = |element, pitched| TensorRule { element, layout: None, alignment: 1, pitched };
    let max_rank = if operation == Operation::Conv3d { 3 } else { 2 };
    let rules = [rule(input, true), rule(filter, false), rule(output, true)];
    Takes { grouping: Grouping::Any, ..Takes::new(max_rank, rules, Fusion::Full) }
}
