//! Where each number of a problem's buffers lies.

use std::fmt;

use tilegen_manifest::{ConvKind, DataType, Problem, Tensor, TensorLayout};

use crate::abi::Slot;

/// The place of a number in a tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Point {
    /// The batch index, or a filter's K.
    pub outer: u64,
    pub channel: u64,
    /// Depth, height, width.
    pub position: [u64; 3],
    /// 1 for the imaginary part of a complex element.
    pub part: u64,
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [d, h, w] = self.position;
        write!(f, "(n {}, d {d}, h {h}, w {w}, c {})", self.outer, self.channel)
    }
}

// Every layout splits the channels into blocks: one block if they come last, blocks of one if they come first.
const OUTER: usize = 0;
const BLOCK: usize = 1;
const DEPTH: usize = 2;
const HEIGHT: usize = 3;
const WIDTH: usize = 4;
const LANE: usize = 5;
const PART: usize = 6;

/// A tensor's extents and strides. Offsets count numbers, of which a complex element has two.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub element: DataType,
    /// The axes from slowest to fastest.
    order: [usize; 7],
    extents: [u64; 7],
    strides: [u64; 7],
}

impl Shape {
    fn new(tensor: Tensor, outer: u32, channels: u32, [d, h, w]: [u64; 3], is_filter: bool) -> Self {
        let channels = u64::from(channels);
        let (lanes, interleaved) = match tensor.layout {
            TensorLayout::ChannelsLast => (channels.max(1), false),
            TensorLayout::ChannelsFirst => (1, false),
            TensorLayout::Interleaved32 => (32, true),
            TensorLayout::Interleaved64 => (64, true),
        };
        let order = if is_filter && interleaved {
            [BLOCK, DEPTH, HEIGHT, WIDTH, OUTER, LANE, PART]
        } else {
            [OUTER, BLOCK, DEPTH, HEIGHT, WIDTH, LANE, PART]
        };
        let parts = if tensor.element == DataType::Cf32 { 2 } else { 1 };
        let extents = [outer.into(), channels.div_ceil(lanes), d, h, w, lanes, parts];
        let mut strides = [0; 7];
        let mut stride = 1u64;
        for axis in order.into_iter().rev() {
            if axis == HEIGHT {
                stride = stride.max(tensor.row_pitch.saturating_mul(parts));
            }
            strides[axis] = stride;
            stride = stride.saturating_mul(extents[axis]);
        }
        Self { element: tensor.element, order, extents, strides }
    }

    pub fn input(problem: &Problem) -> Self {
        Self::new(problem.input, problem.n, problem.c, problem.input_size.map(u64::from), false)
    }

    pub fn filter(problem: &Problem) -> Self {
        let channels = problem.c / problem.groups.max(1);
        Self::new(problem.filter, problem.k, channels, problem.filter_size.map(u64::from), true)
    }

    pub fn output(problem: &Problem) -> Self {
        Self::new(problem.output, problem.n, problem.k, problem.output_size(), false)
    }

    /// The shape of a slot's buffer, or nothing if the problem has no use for the slot.
    pub fn of(problem: &Problem, slot: Slot) -> Option<Self> {
        let vector =
            |element, length| Self::new(Tensor::packed(element, TensorLayout::ChannelsLast), 1, length, [1; 3], false);
        let result_channels = if problem.conv_kind == ConvKind::Dgrad { problem.c } else { problem.k };
        match slot {
            Slot::A | Slot::B | Slot::Result => Some(Self::operands(problem)[slot as usize]),
            Slot::Bias => problem.epilogue.bias.map(|element| vector(element, result_channels)),
            Slot::Scale => problem.epilogue.scale.map(|element| vector(element, result_channels)),
            Slot::InputScale | Slot::InputOffset => converts_input(problem).then(|| vector(DataType::F32, problem.c)),
        }
    }

    /// The shapes of `a`, `b` and the result.
    pub fn operands(problem: &Problem) -> [Self; 3] {
        problem.conv_kind.operands([Self::input(problem), Self::filter(problem), Self::output(problem)])
    }

    /// The numbers from the first to the last, with the gaps between pitched rows. It saturates.
    pub fn span(&self) -> u64 {
        if self.extents.contains(&0) {
            return 0;
        }
        let reach = |axis: usize| (self.extents[axis] - 1).saturating_mul(self.strides[axis]);
        (0..7).map(reach).fold(1, u64::saturating_add)
    }

    /// The least size of a buffer that holds the tensor.
    pub fn bytes(&self) -> u64 {
        self.span().saturating_mul(u64::from(self.element.bits()) / self.extents[PART]).div_ceil(8)
    }

    /// The numbers in a row, without its gap.
    pub fn row_length(&self) -> u64 {
        self.extents[WIDTH] * self.strides[WIDTH]
    }

    /// The strides of the outer axis, depth, height and width.
    pub fn strides(&self) -> [u64; 4] {
        [OUTER, DEPTH, HEIGHT, WIDTH].map(|axis| self.strides[axis])
    }

    /// The offset of the first number of a channel of an image or filter.
    pub fn plane(&self, outer: u64, channel: u64) -> u64 {
        let lanes = self.extents[LANE];
        outer * self.strides[OUTER] + channel / lanes * self.strides[BLOCK] + channel % lanes * self.strides[LANE]
    }

    /// What lies at an offset below the span; nothing in the gap after a pitched row.
    pub fn locate(&self, mut offset: u64) -> Option<Point> {
        let mut index = [0; 7];
        for axis in self.order {
            if offset >= self.strides[axis] {
                (index[axis], offset) = (offset / self.strides[axis], offset % self.strides[axis]);
            }
        }
        (0..7).all(|axis| index[axis] < self.extents[axis]).then(|| Point {
            outer: index[OUTER],
            channel: index[BLOCK] * self.extents[LANE] + index[LANE],
            position: [index[DEPTH], index[HEIGHT], index[WIDTH]],
            part: index[PART],
        })
    }
}

/// The lengths that a [`Call`](crate::Call)'s `a`, `b` and result need. Two 4-bit numbers share an item, and a complex
/// one takes two.
pub fn lengths(problem: &Problem) -> [usize; 3] {
    Shape::operands(problem).map(|shape| shape.span().min(shape.bytes()) as usize)
}

/// Whether the input is bytes that are scaled to the filter's floating-point type on load.
pub fn converts_input(problem: &Problem) -> bool {
    problem.conv_kind != ConvKind::Dgrad
        && problem.input.element == DataType::U8
        && !problem.filter.element.is_integer()
}
