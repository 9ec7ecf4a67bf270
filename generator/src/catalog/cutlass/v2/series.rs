//! From a family to its kernels.

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    Arch, ConvKind, DataType, Design, Kernel, Layout, Operand, Operation,
    cutlass::{
        self, Api, Instruction, OpcodeClass,
        v2::{Details, Epilogue, Form, IteratorKind, StrideSupport, Swizzle, VoltaPolicy},
    },
};

use super::{
    family::{Family, Kind, Math, Tile},
    takes::takes,
    variants::{Variant, variants},
};
use crate::catalog::Scope;

/// Kernels that differ in their tile alone.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    pub family: &'a Family<'a>,
    pub math: Math,
    pub output: DataType,
    pub variant: Variant,
    /// Of A.
    pub alignment: u32,
}

/// The series of one kind of a family: all of them if `full`, else those of the default set.
pub fn series<'a>(family: &'a Family, kind: Kind, full: bool) -> Vec<Series<'a>> {
    let alignments = family.alignments_of(kind);
    let alignments = if full { alignments } else { &alignments[..1] };
    let mut series = Vec::new();
    for &math in family.maths {
        let outputs = family.outputs.iter().map(|output| output.element(math)).dedup();
        for (output, &variant, &alignment) in iproduct!(outputs, &variants(family, kind, math, full), alignments) {
            series.push(Series { family, math, output, variant, alignment });
        }
    }
    series
}

impl Series<'_> {
    pub fn is_in(&self, scope: &Scope) -> bool {
        scope.operations.contains(&self.variant.operation)
            && self.variant.conv_kind.is_none_or(|conv_kind| scope.conv_kinds.contains(&conv_kind))
    }

    /// Whether an operand is contiguous along M or N, and not along the sum.
    pub fn has_transposed_operands(&self) -> bool {
        match self.variant.conv_kind {
            Some(conv_kind) => conv_kind != ConvKind::Fprop,
            None => self.variant.layouts[..2] != [Layout::RowMajor, Layout::ColumnMajor],
        }
    }

    /// Bytes of operand tiles, over all stages.
    pub fn shared_memory(&self, Tile { shape: [m, n, k], stages, .. }: Tile) -> u32 {
        let [a, b] = self.math.inputs.map(DataType::bits);
        let stage_bits = match self.variant.form {
            Form::SparseGemm => {
                // Half of A is stored, each element with the bits that say where it stood.
                let metadata = match a {
                    32 => 4,
                    4 => 1,
                    _ => 2,
                };
                (m * (a + metadata) / 2 + n * b) * k
            }
            _ => (m * a + n * b) * k,
        };
        stage_bits / 8 * stages
    }

    /// The alignments of A and B.
    pub fn input_alignments(&self) -> [u32; 2] {
        let [a, b] = self.math.inputs.map(DataType::bits);
        let is_symmetric = matches!(self.variant.form, Form::Symm { .. });
        [if is_symmetric { 1 } else { self.alignment }, self.alignment * a / b]
    }

    pub fn output_alignment(&self, tile: Tile) -> u32 {
        self.family.output_alignment.unwrap_or_else(|| {
            let wanted = (self.family.alignment_rule)(tile, self.output).unwrap_or_else(|| match self.variant.form {
                Form::ImplicitGemm { iterator: IteratorKind::FixedChannels | IteratorKind::FewChannels, .. } => {
                    self.alignment.min(tile.elements_per_step())
                }
                Form::RankUpdate { .. } => 1,
                _ => self.alignment.min(8),
            });
            let is_too_wide = wanted.min(128 / self.output.bits()) > tile.widest_store();
            if is_too_wide && self.family.class() == OpcodeClass::TensorOp { tile.widest_store() } else { wanted }
        })
    }

    /// Whether the output is an integer narrower than the accumulator.
    pub fn clamps(&self) -> bool {
        self.output.is_integer() && self.output != self.math.accumulator
    }

    pub fn is_volta(&self) -> bool {
        self.family.architectures[0] == 70 && self.family.class() == OpcodeClass::TensorOp
    }

    pub fn kernel(&self, name: &str, tile: Tile, architectures: Vec<Arch>) -> Kernel {
        let Variant { operation, conv_kind, layouts, form } = self.variant;
        let [a, b] = self.input_alignments();
        let has_fixed_channels = matches!(form, Form::ImplicitGemm { iterator: IteratorKind::FixedChannels, .. });
        let mut kernel = Kernel {
            name: name.to_owned(),
            operation,
            conv_kind,
            a: Operand { element: self.math.inputs[0], layout: layouts[0], alignment: a },
            b: Operand { element: self.math.inputs[1], layout: layouts[1], alignment: b },
            c: Operand { element: self.output, layout: layouts[2], alignment: self.output_alignment(tile) },
            accumulator: self.math.accumulator,
            tile: tile.shape,
            channels: has_fixed_channels.then_some(self.alignment),
            architectures,
            design: Design::Cutlass(self.design(tile)),
            takes: None,
            source: String::new(),
            symbol: String::new(),
            builds: Vec::new(),
        };
        kernel.takes = takes(&kernel, self.math, form);
        kernel
    }

    fn design(&self, tile: Tile) -> cutlass::Design {
        let Math { factors: [a, b], accumulator, operation, .. } = self.math;
        let class = self.family.class();
        let clamps = self.clamps();
        let swizzle = match (self.variant.conv_kind, self.variant.form) {
            (Some(ConvKind::Dgrad), Form::ImplicitGemm { stride_support: StrideSupport::Strided, .. })
                if self.variant.operation == Operation::Conv2d =>
            {
                Swizzle::StridedDgrad
            }
            (Some(_), _) => Swizzle::Identity4,
            (None, _) => Swizzle::Identity8,
        };
        let volta_policy = || VoltaPolicy::new(tile.warp_shape(), accumulator).expect("families obey `rules::check`");
        cutlass::Design {
            arch_tag: self.family.architectures[0],
            instruction: Instruction { class, shape: self.family.instruction, a, b, operation },
            stages: tile.stages,
            warps: tile.warps,
            scalar: if clamps && class == OpcodeClass::TensorOp { DataType::F32 } else { accumulator },
            since: None,
            api: Api::V2(Details {
                form: self.variant.form,
                epilogue: if clamps { Epilogue::Clamp } else { Epilogue::Linear },
                swizzle,
                volta_policy: self.is_volta().then(volta_policy),
            }),
        }
    }
}
