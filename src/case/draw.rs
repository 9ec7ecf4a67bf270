//! Seeded random cases that suit a kernel.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use strum::VariantArray;
use tilegen_manifest::{
    Activation, ConvKind, DataType, Epilogue, Fusion, Grouping, Kernel, Problem, Takes, Tensor, TensorLayout,
    TensorRule,
};

use super::{Recipe, sum_length};
use crate::{abi::Scalars, reference::element, shape::Shape};

/// `problem` with the conv kind, types and layouts of `kernel`, as far as the kernel insists on them.
pub fn retyped(problem: &Problem, kernel: &Kernel) -> Option<Problem> {
    let takes = kernel.takes.as_ref()?;
    let tensor = |rule: TensorRule, given: Tensor| Tensor {
        element: rule.element,
        layout: rule.layout.unwrap_or(given.layout),
        ..given
    };
    Some(Problem {
        input: tensor(takes.input, problem.input),
        filter: tensor(takes.filter, problem.filter),
        output: tensor(takes.output, problem.output),
        accumulator: kernel.accumulator,
        ..problem.pass(kernel.conv_kind?)
    })
}

/// A random case within the kernel's `takes`, of about `products` multiplications or as few as the kernel allows.
/// There is none for a kernel that the registry does not run.
pub fn recipe(kernel: &Kernel, seed: u64, products: u64) -> Option<Recipe> {
    let mut draw = Draw { random: StdRng::seed_from_u64(seed), takes: kernel.takes.as_ref()? };
    let mut problem = retyped(&draw.geometry(kernel.tile[1]), kernel)?;
    draw.sizes(&mut problem, products);
    draw.layouts(&mut problem);
    if draw.takes.fusion == Fusion::Full && draw.random.random_bool(0.6) {
        problem.epilogue = draw.epilogue(&problem);
    }
    let rules = problem.conv_kind.operands([draw.takes.input, draw.takes.filter, draw.takes.output]);
    let misaligned = draw.random.random_bool(0.4);
    let misalignment = rules.map(|rule| {
        let step = u64::from(rule.alignment * rule.element.bits()).div_ceil(8);
        if misaligned { step * draw.random.random_range(0..8) } else { 0 }
    });
    let scalars = draw.scalars(&problem);
    let non_finite = draw.random.random_bool(0.2);
    Some(Recipe { scalars, misalignment, non_finite, ..Recipe::new(problem, seed) })
}

struct Draw<'a> {
    random: StdRng,
    takes: &'a Takes,
}

impl Draw<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("there are choices")
    }

    /// Everything but the batch and the input's size.
    fn geometry(&mut self, tile_n: u32) -> Problem {
        let takes = self.takes;
        let rank = self.pick(&[1, 2, 2, 2, 3]).min(takes.max_rank as usize);
        let mut triple = |fixed: Option<[u32; 3]>, choices: &[u32]| {
            fixed.unwrap_or_else(|| std::array::from_fn(|axis| if axis + rank < 3 { 1 } else { self.pick(choices) }))
        };
        let filter_sizes: &[u32] = if rank == 3 { &[1, 2, 3, 3, 5] } else { &[1, 2, 3, 3, 3, 4, 5, 7, 11, 16, 33] };
        let filter_size = triple(takes.filter_size, filter_sizes);
        let mut stride = triple(takes.stride, &[1, 1, 1, 2, 2, 3, 4, 5]);
        let dilation = triple(takes.dilation, &[1, 1, 1, 1, 2, 3]);
        if takes.stride.is_none() && self.random.random_bool(0.1) {
            stride = filter_size;
        }

        let multiple = |count: u32, rule: TensorRule| {
            count.next_multiple_of(match rule.layout {
                Some(TensorLayout::Interleaved32) => 32,
                Some(TensorLayout::Interleaved64) => 64,
                _ => rule.alignment,
            })
        };
        let any_c = self.random.random_range(1..=40);
        let any_k = self.random.random_range(1..=2 * tile_n + 8);
        let c = takes.channels.unwrap_or(multiple(self.pick(&[1, 2, 3, 3, 4, 8, 16, any_c, any_c]), takes.input));
        let k =
            multiple(self.pick(&[1, 3, 10, 16, 32, 64, 96, tile_n, tile_n, any_k, any_k, any_k, 320]), takes.output);
        // A kernel that fixes K tiles C in its place.
        let (c, k) = takes.output_channels.map_or((c, k), |fixed| (k, fixed));
        let (groups, c, k) = match takes.grouping {
            _ if takes.group_channels.is_some() => self.fixed_groups(any_k),
            Grouping::Any if takes.channels.is_none() && self.random.random_bool(0.3) => (3, 3 * c, 3 * k),
            Grouping::None | Grouping::Any => (1, c, k),
            Grouping::SingleGroup => (2, 2 * c, 2 * tile_n),
            Grouping::MultipleGroup => {
                let groups = self.pick(&[2, 4, 8, 16]);
                (groups, groups * c, self.pick(&[1, 2]) * tile_n)
            }
            Grouping::Depthwise => (k, k, k),
        };

        let mut problem = Problem { groups, stride, dilation, ..Problem::new(1, [1; 3], c, k, filter_size) };
        let uneven = self.random.random_bool(0.3);
        for axis in (0..3).filter(|&axis| axis + rank >= 3 || filter_size[axis] > 1) {
            let reach = (filter_size[axis] - 1) * dilation[axis];
            let paddings = [0, 0, reach / 2, reach / 2, self.random.random_range(0..=reach + 1)];
            problem.pad_begin[axis] = self.pick(&paddings);
            problem.pad_end[axis] = if uneven { self.pick(&paddings) } else { problem.pad_begin[axis] };
            // Marks the axis as used, for `sizes`.
            problem.input_size[axis] = 2;
        }
        problem
    }

    /// The groups, C and K for a kernel that fixes a group's channels.
    fn fixed_groups(&mut self, at_most: u32) -> (u32, u32, u32) {
        let Takes { channels, group_channels, input, output, .. } = *self.takes;
        let [c, k] = group_channels.unwrap_or([1; 2]);
        let any = self
            .random
            .random_range(1..=(16 * at_most).div_ceil(c))
            .next_multiple_of(input.alignment.max(output.alignment));
        let groups = channels.map_or(any, |channels| channels / c);
        (groups, groups * c, groups * k)
    }

    /// Shares the output's pixels out between the batch and the axes in use.
    fn sizes(&mut self, problem: &mut Problem, products: u64) {
        let per_pixel = u64::from(problem.k) * (sum_length(&Problem { conv_kind: ConvKind::Fprop, ..*problem }) + 64);
        let inputs_per_pixel = u64::from(problem.c * problem.stride.iter().product::<u32>());
        let mut pixels = (products / per_pixel.max(64 * inputs_per_pixel)).max(1) as f64;
        let axes: Vec<usize> = (0..3).filter(|&axis| problem.input_size[axis] > 1).collect();
        problem.n = pixels.powf(self.random.random_range(0.0..0.4)) as u32;
        pixels /= f64::from(problem.n);
        for (done, &axis) in axes.iter().enumerate() {
            let share = self.random.random_range(0.5..1.1) / (axes.len() - done) as f64;
            let outputs = (pixels.powf(share) as u32).max(1);
            pixels /= f64::from(outputs);
            let window = (problem.filter_size[axis] - 1) * problem.dilation[axis] + 1;
            let padded =
                (outputs - 1) * problem.stride[axis] + window + self.random.random_range(0..problem.stride[axis]);
            problem.input_size[axis] = padded.saturating_sub(problem.pad_begin[axis] + problem.pad_end[axis]).max(1);
        }
        // Rows that start on 16 bytes take the kernels' fastest paths.
        if self.random.random_bool(0.3) {
            problem.input_size[2] = problem.input_size[2].next_multiple_of(16);
        }
    }

    fn layouts(&mut self, problem: &mut Problem) {
        let rules = [self.takes.input, self.takes.filter, self.takes.output];
        for (tensor, rule) in [&mut problem.input, &mut problem.filter, &mut problem.output].into_iter().zip(rules) {
            tensor.layout =
                rule.layout.unwrap_or(self.pick(&[TensorLayout::ChannelsLast, TensorLayout::ChannelsFirst]));
        }
        let shapes = [Shape::input(problem), Shape::filter(problem), Shape::output(problem)];
        let tensors = [&mut problem.input, &mut problem.filter, &mut problem.output];
        for (tensor, rule, shape) in itertools::izip!(tensors, rules, shapes) {
            if rule.pitched && self.random.random_bool(0.25) {
                let row = shape.row_length() * element::bits(rule.element) / u64::from(rule.element.bits());
                let step = u64::from(self.pick(&[1, 1, 16]) * rule.alignment);
                tensor.row_pitch = (row + self.random.random_range(0..10)).next_multiple_of(step);
            }
        }
    }

    fn epilogue(&mut self, problem: &Problem) -> Epilogue {
        let result = Shape::operands(problem)[2].element;
        let own = if matches!(result, DataType::F16 | DataType::Bf16) { result } else { DataType::F32 };
        let is_quantised = problem.accumulator == DataType::S32 && problem.conv_kind != ConvKind::Wgrad;
        let bias = self.pick(&[None, Some(DataType::F32), Some(if is_quantised { DataType::S32 } else { own })]);
        if problem.conv_kind == ConvKind::Wgrad {
            return Epilogue { bias, ..Epilogue::LINEAR };
        }
        let scale = self.pick(&[None, None, Some(DataType::F32), Some(own)]);
        Epilogue { bias, scale, activation: self.pick(Activation::VARIANTS) }
    }

    fn scalars(&mut self, problem: &Problem) -> Scalars {
        let (alpha, beta) = match Shape::operands(problem)[2].element {
            DataType::S32 => (self.pick(&[1.0, 1.0, 2.0, -3.0]), self.pick(&[0.0, 0.0, 1.0, -2.0])),
            _ => (self.pick(&[1.0, 1.0, 0.5, -1.25]), self.pick(&[0.0, 0.0, 0.0, 1.0, -0.75])),
        };
        Scalars { alpha: alpha * fitting_alpha(problem), beta, negative_slope: 0.125 }
    }
}

/// An alpha that keeps most results of a narrow integer type from saturating, which would hide a wrong sum.
pub fn fitting_alpha(problem: &Problem) -> f32 {
    let [a, b, result] = Shape::operands(problem).map(|shape| shape.element);
    if !a.is_integer() || !b.is_integer() || result == DataType::S32 {
        return 1.0;
    }
    let greatest = |element| element::integer_range(element).1;
    let typical = greatest(a) * greatest(b) / 3.0 * (sum_length(problem) as f64).sqrt();
    let wanted = if result.is_integer() { greatest(result) / 2.0 } else { 4.0 };
    (wanted / typical).log2().round().exp2() as f32
}
