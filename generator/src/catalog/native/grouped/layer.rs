//! A grouped layer as its kernels see it. The headers in `native/grouped/` have the same terms.

use tilegen_manifest::{ConvKind, DataType, Problem, Tensor, TensorLayout};

/// The largest power of two that divides `x`.
pub fn lowest_bit(x: u64) -> u64 {
    1 << x.trailing_zeros()
}

/// One of the two tensors that have pixels.
#[derive(Clone, Copy)]
pub struct Side {
    pub bytes: u64,
    pub is_planar: bool,
    pub channels: u64,
    pub group_channels: u64,
}

impl Side {
    /// The elements in 16 bytes.
    pub fn chunk(self) -> u64 {
        16 / self.bytes
    }
}

/// The source is the input and the target the output, or the other way round in dgrad.
pub struct Layer {
    pub problem: Problem,
    pub source: Side,
    pub target: Side,
    /// Whether kernels are compiled for the channel counts, and not only for those of a group.
    pub has_fixed_channels: bool,
    /// In elements: of the pixels of a channels-last tensor.
    pub alignment: u64,
}

impl Layer {
    pub fn new(problem: &Problem, has_fixed_channels: bool) -> Self {
        let side = |tensor: Tensor, channels: u32| Side {
            bytes: (tensor.element.bits() / 8).into(),
            is_planar: tensor.layout == TensorLayout::ChannelsFirst && channels > 1,
            channels: channels.into(),
            group_channels: (channels / problem.groups).into(),
        };
        let [input, output] = [side(problem.input, problem.c), side(problem.output, problem.k)];
        let [source, target] = if problem.conv_kind == ConvKind::Dgrad { [output, input] } else { [input, output] };
        let counts = source.channels | target.channels | problem.input.row_pitch | problem.output.row_pitch;
        let widest = if source.is_planar && target.is_planar { 1 } else { source.chunk().max(target.chunk()) };
        Self { problem: *problem, source, target, has_fixed_channels, alignment: lowest_bit(counts | widest) }
    }

    pub fn is_wgrad(&self) -> bool {
        self.problem.conv_kind == ConvKind::Wgrad
    }

    /// The type that is multiplied.
    pub fn operand(&self) -> DataType {
        if self.is_wgrad() { self.problem.input.element } else { self.problem.filter.element }
    }

    pub fn taps(&self) -> u64 {
        self.problem.filter_size.map(u64::from).iter().product()
    }

    pub fn groups(&self) -> u64 {
        self.problem.groups.into()
    }

    /// Depth, height and width.
    pub fn axes(&self) -> [Axis; 3] {
        let (problem, output_size) = (&self.problem, self.problem.output_size());
        std::array::from_fn(|axis| {
            let of = |triple: [u32; 3]| u64::from(triple[axis]);
            let (filter, stride, pad) = (of(problem.filter_size), of(problem.stride), of(problem.pad_begin));
            let (transposed, usual_pad) = (problem.conv_kind == ConvKind::Dgrad, problem.pad_begin[2].into());
            let shift = (pad + stride - usual_pad % stride) % stride;
            let sizes = [of(problem.input_size), output_size[axis]];
            let [source_size, target_size] = if transposed { [sizes[1], sizes[0] + shift] } else { sizes };
            let span = (filter - 1) * of(problem.dilation) + 1;
            Axis { filter, stride, span, transposed, usual_pad, lead: 0, source_size, target_size }
        })
    }

    /// Of both tensors.
    pub fn bytes(&self) -> f64 {
        let size = |side: Side, sizes: [u64; 3]| {
            (side.bytes * side.channels) as f64 * sizes.map(|it| it as f64).iter().product::<f64>()
        };
        let axes = self.axes();
        f64::from(self.problem.n)
            * (size(self.source, axes.map(|axis| axis.source_size))
                + size(self.target, axes.map(|axis| axis.target_size)))
    }

    /// Cuts the channels so that a bundle has at most so many targets, and sources unless a group has more.
    pub fn bundles(&self, most_targets: u64, most_sources: u64) -> Bundles {
        let [group_sources, group_targets] = [self.source.group_channels, self.target.group_channels];
        let groups = (most_sources / group_sources).min(most_targets / group_targets).max(1);
        let parts = group_targets.div_ceil(most_targets);
        let (sources, targets) = (groups * group_sources, most_targets.min(groups * group_targets));
        Bundles { groups, parts, sources, targets, count: self.groups().div_ceil(groups) * parts }
    }
}

/// Each has several whole groups, or one of the parts of a group's targets.
#[derive(Clone, Copy)]
pub struct Bundles {
    pub groups: u64,
    pub parts: u64,
    pub sources: u64,
    pub targets: u64,
    pub count: u64,
}

/// As far as a kernel's sizes depend on it. The kernels check those at compile time.
#[derive(Clone, Copy)]
pub struct Axis {
    pub filter: u64,
    pub stride: u64,
    pub span: u64,
    transposed: bool,
    usual_pad: u64,
    lead: u64,
    pub source_size: u64,
    /// From the start of the first cell.
    pub target_size: u64,
}

impl Axis {
    /// One of the interleaved sequences on which a dilated filter is a plain one, and how many there are.
    pub fn deinterleaved(self) -> (Self, u64) {
        if self.stride > 1 || self.filter == 1 {
            return (self, 1);
        }
        let spacing = (self.span - 1) / (self.filter - 1);
        (Self { span: self.filter, target_size: self.target_size.div_ceil(spacing), ..self }, spacing)
    }

    /// With the first source moved back to a multiple of `alignment`.
    pub fn aligned(self, alignment: u64) -> Self {
        Self { lead: self.first_source().rem_euclid(alignment as i64) as u64, ..self }
    }

    pub fn first_source(self) -> i64 {
        let first = if self.transposed {
            (self.usual_pad / self.stride) as i64 - self.reach()
        } else {
            -(self.usual_pad as i64)
        };
        first - self.lead as i64
    }

    pub fn cell_sources(self) -> u64 {
        if self.transposed { 1 } else { self.stride }
    }

    pub fn cell_targets(self) -> u64 {
        if self.transposed { self.stride } else { 1 }
    }

    /// Those that so many targets need.
    pub fn sources(self, targets: u64) -> u64 {
        if !self.transposed {
            return self.lead + (targets - 1) * self.stride + self.span;
        }
        self.lead + (self.reach() + 1) as u64 + (targets - 1 + self.usual_pad % self.stride) / self.stride
    }

    fn reach(self) -> i64 {
        (self.span as i64 - 1 - (self.usual_pad % self.stride) as i64).div_euclid(self.stride as i64)
    }
}
