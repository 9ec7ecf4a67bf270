//! A kernel that a planner proposes: what it takes, its name and its manifest entry.

use std::fmt::Write;

use itertools::Itertools;
use tilegen_manifest::{
    Arch, ConvKind, Design, Fusion, Kernel, Layout, Operand, Operation, Problem, Takes, Tensor, TensorLayout,
    TensorRule,
    native::{self, Algorithm, Cost, Fit, Launch},
};

use super::generation::Generation;

/// Everything about a kernel must follow from its name, since two layers may both propose it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub algorithm: Algorithm,
    pub coverage: Coverage,
    pub tile: [u32; 3],
    pub launch: Launch,
    pub cost: Cost,
    /// Whether an untuned build may choose it. The others are only for `tune` to try.
    pub suits: bool,
}

/// The problems that a kernel is for.
#[derive(Clone, Debug)]
pub struct Coverage {
    /// The end of the kernel's name, after the generation, the types and the conv kind.
    pub name: String,
    pub conv_kind: ConvKind,
    /// What this fixes is known at compile time.
    pub takes: Takes,
    pub fit: Option<Fit>,
}

impl Coverage {
    pub fn kernel_name(&self, generation: Generation) -> String {
        let Coverage { name, conv_kind, takes, .. } = self;
        let [input, filter, output] = [takes.input, takes.filter, takes.output].map(|rule| rule.element);
        let types =
            if [input, filter] == [output; 2] { output.to_string() } else { format!("{input}_{filter}_{output}") };
        format!("tilegen_sm{}_{types}_{conv_kind}_{name}", generation.version)
    }

    pub fn is_among(&self, operations: &[Operation]) -> bool {
        let takes = &self.takes;
        operations.contains(&listed_operation(takes)) || takes.max_rank == 3 && operations.contains(&Operation::Conv3d)
    }

    /// Any problem in one group with the layer's conv kind and types.
    pub fn few_channels(layer: &Problem, columns: u32) -> Self {
        let takes = any_takes(layer);
        Self { name: format!("few_channels_k{columns}"), conv_kind: layer.conv_kind, takes, fit: None }
    }

    /// Those of them with the layer's input channels, filter size, stride, dilation and layouts.
    pub fn fixed_channels(layer: &Problem, strip_width: u32, columns: u32) -> Self {
        let window = window_takes(layer);
        let output = TensorRule { layout: Some(layer.output.layout), ..window.output };
        let takes = Takes { output, channels: Some(layer.c), ..window };
        let (c, window, pad, layouts) = (layer.c, window_name(layer), layer.pad_begin[2], layouts_name(&takes));
        let name = format!("fixed_channels_c{c}_{window}_p{pad}_w{strip_width}_k{columns}_{layouts}");
        Self { name, conv_kind: layer.conv_kind, takes, fit: Some(Fit { pad, strip_width }) }
    }
}

fn any_takes(layer: &Problem) -> Takes {
    let rule = |tensor: Tensor, pitched| TensorRule { element: tensor.element, layout: None, alignment: 1, pitched };
    Takes::new(3, [rule(layer.input, true), rule(layer.filter, false), rule(layer.output, true)], Fusion::Full)
}

/// Problems with the layer's types, rank, filter size, stride, dilation and input layout.
pub fn window_takes(layer: &Problem) -> Takes {
    let any = any_takes(layer);
    Takes {
        max_rank: if layer.operation() == Operation::Conv2d { 2 } else { 3 },
        // One channel lies the same in either layout.
        input: TensorRule { layout: (layer.c > 1).then_some(layer.input.layout), ..any.input },
        filter_size: Some(layer.filter_size),
        stride: Some(layer.stride),
        dilation: Some(layer.dilation),
        ..any
    }
}

/// Such as `f7x7_s2x2`.
pub fn window_name(layer: &Problem) -> String {
    let (is_flat, mut name) = (layer.operation() == Operation::Conv2d, String::with_capacity(32));
    let parts = [("f", layer.filter_size), ("_s", layer.stride), ("_d", layer.dilation)];
    for (tag, [d, h, w]) in &parts[..if layer.dilation == [1; 3] { 2 } else { 3 }] {
        if is_flat { write!(name, "{tag}{h}x{w}") } else { write!(name, "{tag}{d}x{h}x{w}") }.unwrap();
    }
    name
}

/// Such as `nhwc`, or `nchw_nhwc` if the input's is not the output's.
pub fn layouts_name(takes: &Takes) -> String {
    [takes.input, takes.output].map(|rule| listed_layout(takes, rule)).iter().dedup().join("_")
}

/// A kernel whose geometry is not fixed is listed as `conv2d`, though it takes any rank.
fn listed_operation(takes: &Takes) -> Operation {
    if takes.filter_size.is_some() && takes.max_rank == 3 { Operation::Conv3d } else { Operation::Conv2d }
}

fn listed_layout(takes: &Takes, rule: TensorRule) -> Layout {
    match (listed_operation(takes), rule.layout) {
        (Operation::Conv2d, Some(TensorLayout::ChannelsFirst)) => Layout::Nchw,
        (Operation::Conv2d, _) => Layout::Nhwc,
        (_, Some(TensorLayout::ChannelsFirst)) => Layout::Ncdhw,
        _ => Layout::Ndhwc,
    }
}

impl Candidate {
    pub fn kernel(&self, generation: Generation, architectures: &[Arch]) -> Kernel {
        let (name, Coverage { conv_kind, takes, fit, .. }) = (self.coverage.kernel_name(generation), &self.coverage);
        let operand = |rule: TensorRule, laid_out_as| Operand {
            element: rule.element,
            layout: listed_layout(takes, laid_out_as),
            alignment: rule.alignment,
        };
        let Takes { input, filter, output, .. } = *takes;
        let [a, b, c] = conv_kind.operands([operand(input, input), operand(filter, input), operand(output, output)]);
        Kernel {
            operation: listed_operation(takes),
            conv_kind: Some(*conv_kind),
            a,
            b,
            c,
            accumulator: filter.element.accumulator(),
            tile: self.tile,
            channels: takes.channels,
            architectures: architectures.to_vec(),
            design: Design::Native(native::Design {
                generation: generation.version,
                algorithm: Some(self.algorithm),
                streamed: matches!(self.algorithm, Algorithm::Streamed { .. }),
                mirrored: takes.output_channels.is_some(),
                fitted_to: *fit,
                cost: Some(self.cost),
                launch: self.launch.clone(),
            }),
            takes: Some(takes.clone()),
            source: format!("src/native/{name}.cu"),
            symbol: String::new(),
            builds: Vec::new(),
            name,
        }
    }
}
