//! One native kernel: its name and its manifest entry.

use itertools::Itertools;
use tilegen_manifest::{
    Arch, ConvKind, Design, Fusion, Grouping, Kernel, Layout, Operand, Operation, Takes, TensorLayout, TensorRule,
    native::{self, Fit, Launch},
};

use super::{
    sizing::{Generation, Sizing},
    table::Precision,
    wgrad,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    pub conv_kind: ConvKind,
    pub generation: Generation,
    pub precision: Precision,
    pub fixed: Option<Fixed>,
    pub sizing: Sizing,
}

/// What a fixed-channels kernel knows at compile time. Triples are depth, height, width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fixed {
    pub operation: Operation,
    pub channels: u32,
    pub filter_size: [u32; 3],
    pub stride: [u32; 3],
    pub dilation: [u32; 3],
    pub input_layout: TensorLayout,
    pub output_layout: TensorLayout,
    pub fit: Fit,
}

impl Fixed {
    fn layout(&self, layout: TensorLayout) -> Layout {
        match (self.operation, layout) {
            (Operation::Conv2d, TensorLayout::ChannelsFirst) => Layout::Nchw,
            (Operation::Conv2d, _) => Layout::Nhwc,
            (_, TensorLayout::ChannelsFirst) => Layout::Ncdhw,
            _ => Layout::Ndhwc,
        }
    }

    fn name(&self, columns: u32) -> String {
        let Self { channels, fit: Fit { pad, strip_width }, .. } = self;
        let has_depth = self.operation == Operation::Conv3d;
        let axes = |triple: [u32; 3]| triple[usize::from(!has_depth)..].iter().join("x");
        let (filter, stride) = (axes(self.filter_size), axes(self.stride));
        let dilation = if self.dilation == [1; 3] { String::new() } else { format!("_d{}", axes(self.dilation)) };
        let layouts =
            [self.input_layout, self.output_layout].map(|layout| self.layout(layout)).iter().dedup().join("_");
        format!("fixed_channels_c{channels}_f{filter}_s{stride}{dilation}_p{pad}_w{strip_width}_k{columns}_{layouts}")
    }
}

impl Instance {
    pub fn name(&self) -> String {
        let Precision { input, filter, output } = self.precision;
        let types =
            if [input, filter] == [output; 2] { output.to_string() } else { format!("{input}_{filter}_{output}") };
        let columns = self.sizing.columns;
        let shape = self.fixed.map_or_else(|| format!("few_channels_k{columns}"), |fixed| fixed.name(columns));
        let streamed = if self.sizing.streamed { "_streamed" } else { "" };
        format!("tilegen_sm{}_{types}_{}_{shape}{streamed}", self.generation.version, self.conv_kind)
    }

    pub fn kernel(&self, name: &str, architectures: &[Arch]) -> Kernel {
        let Self { conv_kind, generation, precision, fixed, sizing } = *self;
        let operand = |element, layout: fn(&Fixed) -> TensorLayout| Operand {
            element,
            layout: fixed.map_or(Layout::Nhwc, |fixed| fixed.layout(layout(&fixed))),
            alignment: 1,
        };
        let input = operand(precision.input, |fixed| fixed.input_layout);
        let filter = operand(precision.filter, |fixed| fixed.input_layout);
        let output = operand(precision.output, |fixed| fixed.output_layout);
        let [a, b, c] = conv_kind.operands([input, filter, output]);
        let is_wgrad = conv_kind == ConvKind::Wgrad;
        // One team only loads.
        let rows = 64 * sizing.tiles * (sizing.teams - 1);
        let later_block = wgrad::later_block(generation, precision, sizing).filter(|_| is_wgrad && fixed.is_some());
        let launch = Launch {
            threads: 128 * sizing.teams,
            // Each block also takes 1 KiB for the driver.
            shared_memory: generation.shared_memory - later_block.map_or(0, |block| block.shared_memory + 1024),
            blocks_per_multiprocessor: 1,
            passes: if is_wgrad { 2 } else { 1 },
            later_block,
            workspace_per_block: if is_wgrad { 4 * rows * sizing.columns } else { 0 },
        };
        Kernel {
            name: name.to_owned(),
            operation: self.operation(),
            conv_kind: Some(conv_kind),
            a,
            b,
            c,
            accumulator: super::accumulator_of(precision),
            tile: [rows, sizing.columns, 256 / b.element.bits()],
            channels: fixed.map(|fixed| fixed.channels),
            architectures: architectures.to_vec(),
            design: Design::Native(native::Design {
                generation: generation.version,
                streamed: sizing.streamed,
                fitted_to: fixed.map(|fixed| fixed.fit),
                launch,
            }),
            takes: Some(self.takes()),
            source: format!("src/native/{name}.cu"),
            symbol: String::new(),
            builds: Vec::new(),
        }
    }

    /// A few-channels kernel is listed as `conv2d`, though it takes any rank.
    pub fn operation(&self) -> Operation {
        self.fixed.map_or(Operation::Conv2d, |fixed| fixed.operation)
    }

    fn takes(&self) -> Takes {
        let Self { precision, fixed, .. } = *self;
        let rule = |element, layout| TensorRule { element, layout, alignment: 1, pitched: true };
        // One channel lies the same in either layout.
        let input_layout = fixed.filter(|fixed| fixed.channels > 1).map(|fixed| fixed.input_layout);
        Takes {
            max_rank: if fixed.is_some() && self.operation() == Operation::Conv2d { 2 } else { 3 },
            input: rule(precision.input, input_layout),
            filter: TensorRule { pitched: false, ..rule(precision.filter, None) },
            output: rule(precision.output, fixed.map(|fixed| fixed.output_layout)),
            channels: fixed.map(|fixed| fixed.channels),
            filter_size: fixed.map(|fixed| fixed.filter_size),
            stride: fixed.map(|fixed| fixed.stride),
            dilation: fixed.map(|fixed| fixed.dilation),
            max_tensor_bytes: None,
            grouping: Grouping::None,
            fusion: Fusion::Full,
        }
    }
}
