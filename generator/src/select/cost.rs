//! Ranks CUTLASS kernels as `tilegen/registry/cost.h` does, so that the best can be selected before any is compiled.
//! A property test holds the two together.

use tilegen_manifest::{
    ConvKind, DataType, Kernel, Problem,
    cutlass::{self, Api, OpcodeClass, v2},
    products_per_cycle,
};

/// The rule of [`is_in_native_range`], for messages.
pub const NATIVE_RANGE: &str = "native kernels are made for at most 32 input or output channels in a group";

/// What the registry takes an architecture to have.
const MULTIPROCESSORS: f64 = 128.0;

pub fn is_in_native_range(problem: &Problem) -> bool {
    problem.c.min(problem.k) / problem.groups <= 32
}

/// Lower is better, and earlier fields count first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Cost {
    pub ranks_below_native: bool,
    cycles: f64,
    negative_area: f64,
}

/// What the cost model knows of a CUTLASS kernel, beyond its tile.
#[derive(Clone, Copy)]
pub struct Speed {
    pub products_per_cycle: u32,
    /// Or else it pads the channels of each filter tap to a whole step.
    pub packs_taps: bool,
    /// Whether it works out each address anew.
    pub is_analytic: bool,
    pub stages: u32,
    pub warps: u32,
}

impl Speed {
    pub fn of(design: &cutlass::Design) -> Self {
        use v2::{Details, Form::ImplicitGemm, IteratorKind::*};
        let iterator = match design.api {
            Api::V2(Details { form: ImplicitGemm { iterator, .. }, .. }) => Some(iterator),
            _ => None,
        };
        let element = if design.instruction.class == OpcodeClass::Simt { DataType::F32 } else { design.instruction.a };
        Self {
            products_per_cycle: products_per_cycle(design.arch_tag, element),
            packs_taps: matches!(iterator, Some(FixedChannels | FewChannels)),
            is_analytic: iterator == Some(Analytic),
            stages: design.stages,
            warps: design.warps.iter().product(),
        }
    }
}

/// The cycles of an implicit matrix product: waves of tiles, each bound by arithmetic or by issuing its loads.
pub fn cost(kernel: &Kernel, speed: Speed, problem: &Problem) -> Cost {
    let takes = kernel.takes.as_ref().expect("it takes the problem");
    let product = |first: u32, sizes: [u64; 3]| sizes.into_iter().fold(first.into(), |all: f64, it| all * it as f64);
    let taps = product(1, problem.filter_size.map(u64::from));
    let inputs = product(problem.n, problem.input_size.map(u64::from));
    let outputs = product(problem.n, problem.output_size());
    let [c, k] = [problem.c / problem.groups, problem.k].map(f64::from);
    let [m, n, step] = kernel.tile.map(f64::from);
    let in_steps = |size: f64| (size / step).ceil() * step;
    let [rows, columns, inner] = match problem.conv_kind {
        ConvKind::Fprop => [outputs, k, if speed.packs_taps { in_steps(taps * c) } else { taps * in_steps(c) }],
        ConvKind::Dgrad => [inputs, c, taps * in_steps(k)],
        ConvKind::Wgrad => [k, taps * c, outputs],
    };

    let operands = problem.conv_kind.operands([takes.input, takes.filter, takes.output]);
    let [a, b, result] = operands.map(|rule| f64::from(rule.alignment));
    let waves = ((rows / m).ceil() * (columns / n).ceil() / MULTIPROCESSORS).ceil();
    let (rate, filling) = (f64::from(speed.warps.clamp(1, 8)), f64::from(speed.stages.saturating_sub(1)) * step);
    let (loading, storing) = ((m / a + n / b) / rate, m * n / result / rate);
    let tile = (inner + filling) * (m * n / f64::from(speed.products_per_cycle)).max(loading) + storing;
    let addressing = if speed.is_analytic { 1.5 } else { 1.0 };

    let bits = operands[0].element.bits();
    let is_wide = f64::from(problem.c.min(problem.k) / problem.groups) * f64::from(bits) >= 2048.0;
    let loads_widely = bits >= 32 || bits * operands[0].alignment >= 128;
    let fills_the_gpu = problem.conv_kind != ConvKind::Wgrad || rows * columns >= 400_000.0;
    let outranks_native = is_wide && loads_widely && fills_the_gpu;
    Cost { ranks_below_native: !outranks_native, cycles: waves * tile * addressing, negative_area: -m * n }
}
