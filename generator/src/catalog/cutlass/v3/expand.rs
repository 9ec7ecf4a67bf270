//! The one expansion of a family into names and kernels.

use itertools::Itertools;
use tilegen_manifest::{
    Arch, ConvKind, DataType, Design, Features, Fusion, Kernel, Layout, Operand, Operation, Takes, TensorLayout,
    TensorRule,
    cutlass::{
        self, Api, Instruction, MathOperation, OpcodeClass,
        v3::{Details, Scaling, Store},
    },
};

use super::{
    family::{Choice, Family, Kind, VECTOR_BITS},
    names,
};
use crate::catalog::{
    Scope, Sink,
    cutlass::{Support, releases::OLDEST},
    sieve::Sieve,
};

/// Takes families to the sink.
pub struct Expander<'a> {
    pub scope: &'a Scope<'a>,
    sink: &'a mut dyn Sink,
    sieve: Option<Option<Sieve>>,
    /// What the families that are being expanded are compiled for.
    targets: Vec<Arch>,
    /// Why other requested architectures rule those families out, if they do.
    obstacle: Option<&'static str>,
    /// Whether those families keep to Thor's limits.
    on_thor: bool,
}

impl<'a> Expander<'a> {
    pub fn new(scope: &'a Scope<'a>, sink: &'a mut dyn Sink) -> Self {
        Self { scope, sink, sieve: None, targets: Vec::new(), obstacle: None, on_thor: false }
    }

    /// Aims the next families at those requested architectures that lie between two, if CUDA is as new as `cuda`.
    /// Returns whether there are any.
    pub fn aim(&mut self, architectures: [u32; 2], cuda: [u32; 2]) -> bool {
        let support = Support { architectures, cuda, shared_memory: 0 };
        // Without its architecture's own instructions, a 3.x kernel compiles to a trap. The GPUs are the same.
        let usable = |arch: Arch| if arch.features == Features::Portable { Arch::specific(arch.version) } else { arch };
        self.targets = support.targets(self.scope).into_iter().map(usable).unique().collect();
        self.obstacle = None;
        self.on_thor = self.targets.iter().any(|arch| arch.version == thor(self.scope));
        support.admits(self.scope)
    }

    /// Keeps the families, until the next `aim`, to Thor's limits if it is requested, whatever they are aimed at.
    pub fn share_with_thor(&mut self) {
        self.on_thor = self.scope.architectures.iter().any(|arch| arch.version == thor(self.scope));
    }

    /// Makes the families, until the next `aim`, known to the sink only as left out.
    pub fn rule_out(&mut self, reason: &'static str) {
        self.obstacle = Some(reason);
    }

    /// The first of `all` in the default set, else all.
    pub fn first_or_all<'t, T>(&self, all: &'t [T]) -> &'t [T] {
        if self.scope.full { all } else { &all[..all.len().min(1)] }
    }

    /// Thor is too small for a cluster of 16 blocks, so such a kernel goes for every architecture that it shares.
    pub fn thor_obstacle(&self, cluster: [u32; 2]) -> Option<&'static str> {
        let too_large = cluster == [4, 4] && self.on_thor;
        too_large.then_some("its cluster of 16 blocks needs --architectures such as 100a, without Thor's")
    }

    pub fn expand(&mut self, family: &Family) {
        let wanted_kind = !matches!(family.kind, Kind::Conv(kind) if !self.scope.conv_kinds.contains(&kind));
        if !wanted_kind || !self.scope.operations.contains(&operation(family)) {
            return;
        }
        let head = [names::head(family)];
        let mut sieve = self.sieve.get_or_insert_with(|| Sieve::new(&self.sink.wanted()?)).as_mut();
        if sieve.as_mut().is_some_and(|sieve| sieve.rules_out(&head[0])) {
            return;
        }
        let outputs = family.outputs.iter().map(|output| names::output(family, output)).collect_vec();
        let tiles = family.tiles.iter().map(|tile| names::tile(tile.shape)).collect_vec();
        let clusters = family.clusters.iter().map(|&cluster| names::cluster(cluster)).collect_vec();
        let layouts = family.layouts.iter().map(|layouts| names::layouts(family, layouts)).collect_vec();
        let schedules = family.schedules.iter().map(|&schedule| names::schedule(family, schedule)).collect_vec();
        let ends = family.outputs.iter().map(names::output_scale).collect_vec();

        let axes = [&head[..], &outputs, &tiles, &clusters, &layouts, &schedules, &ends];
        let kept = match sieve {
            Some(sieve) => sieve.sift(axes),
            None => axes.map(|fragments| vec![true; fragments.len()]),
        };
        let [_, mut kept_outputs, kept_tiles, kept_clusters, kept_layouts, kept_schedules, _] =
            kept.map(|kept| kept.into_iter().positions(|keep| keep).collect_vec());
        kept_outputs.retain(|&o| family.outputs[o].since <= self.scope.cutlass_version);

        let mut name = String::new();
        for (&o, &t, &c) in itertools::iproduct!(&kept_outputs, &kept_tiles, &kept_clusters) {
            name.clear();
            name.extend([&head[0], &outputs[o], &tiles[t], &clusters[c]].map(String::as_str));
            let stem = name.len();
            let (output, tile, cluster) = (&family.outputs[o], &family.tiles[t], family.clusters[c]);
            for &l in &kept_layouts {
                for &s in &kept_schedules {
                    let (schedule, layout) = (family.schedules[s], &family.layouts[l]);
                    let choice = Choice { output, tile, cluster, layouts: layout, schedule };
                    if (family.admits)(&choice) {
                        name.truncate(stem);
                        name.push_str(&layouts[l]);
                        name.push_str(&schedules[s]);
                        name.push_str(&ends[o]);
                        let kernel = || kernel(&name, family, &choice, &self.targets);
                        match self.obstacle.or_else(|| self.thor_obstacle(cluster)) {
                            None => self.sink.offer(&name, &kernel),
                            Some(reason) => self.sink.rule_out(&name, &kernel, &|| reason.to_owned()),
                        }
                    }
                }
            }
        }
    }
}

/// The last architecture of SM100's kind. CUDA 13 renumbered it.
pub const fn thor(scope: &Scope) -> u32 {
    if scope.cuda_version[0] >= 13 { 110 } else { 101 }
}

fn operation(family: &Family) -> Operation {
    match family.layouts[0].of[0] {
        Layout::Nhwc => Operation::Conv2d,
        Layout::Ndhwc => Operation::Conv3d,
        _ => Operation::Gemm,
    }
}

fn kernel(name: &str, family: &Family, choice: &Choice, targets: &[Arch]) -> Kernel {
    let Choice { output, tile, cluster, layouts, schedule } = *choice;
    let inputs = family.inputs;
    let a = Operand { element: inputs.a, layout: layouts.of[0], alignment: layouts.alignments[0] };
    let b = Operand { element: inputs.b, layout: layouts.of[1], alignment: layouts.alignments[1] };
    let c = Operand { element: output.c, layout: layouts.of[2], alignment: output.alignment };
    let conv_kind = if let Kind::Conv(kind) = family.kind { Some(kind) } else { None };
    let (class, rounding) = (family.opcode_class(), family.rounding());
    let keeps_alignment = family.arch_tag == 120 && class == OpcodeClass::BlockScaledSparseTensorOp;
    let details = Details {
        d: Operand { element: output.d, ..c },
        epilogue_alignments: [output.c, output.d].map(|element| match schedule.epilogue {
            Store::Auto | Store::Tma if !keeps_alignment => stored_alignment(element),
            _ => output.alignment,
        }),
        cluster: [cluster[0], cluster[1], 1],
        grouped: family.kind == Kind::GroupedGemm,
        moe: family.kind == Kind::MoeGemm,
        conjugate: layouts.conjugate,
        schedule,
        scaling: match inputs.scaling {
            Some(Scaling::BlockScaled { factor, .. }) => Some(Scaling::BlockScaled {
                factor,
                output_vector: output.vector,
                output_factor: Some(output.factor).filter(|&factor| factor != DataType::Ue8m0),
                output_layout: Some(output.factor_layout).filter(|&layout| layout != Layout::RowMajor),
            }),
            other => other,
        },
    };
    Kernel {
        name: name.to_owned(),
        operation: operation(family),
        conv_kind,
        a,
        b,
        c,
        accumulator: inputs.accumulator,
        tile: tile.shape,
        channels: None,
        architectures: targets.to_vec(),
        design: Design::Cutlass(cutlass::Design {
            arch_tag: family.arch_tag,
            instruction: Instruction {
                class,
                shape: tile.instruction,
                a: rounding.unwrap_or(inputs.a),
                b: rounding.unwrap_or(inputs.b),
                operation: match (inputs.a, rounding) {
                    (DataType::Cf32, Some(DataType::Tf32)) => MathOperation::Complex,
                    _ => MathOperation::MultiplyAdd,
                },
            },
            stages: 0,
            warps: family.warps,
            scalar: output.scalar,
            since: Some(family.since.max(output.since)).filter(|&since| since > OLDEST),
            api: Api::V3(details),
        }),
        takes: conv_kind.map(|kind| takes(kind, [a, b, c])),
        source: String::new(),
        symbol: String::new(),
        builds: Vec::new(),
    }
}

/// What a TMA epilogue needs of a matrix: 16 bytes, or 128 elements of six bits.
const fn stored_alignment(element: DataType) -> u32 {
    match element.bits() {
        0 => 0,
        6 => 128,
        bits => VECTOR_BITS / bits,
    }
}

/// The limits of the tensor memory accelerator on strides, padding and filter windows are the adapter's to check.
fn takes(kind: ConvKind, [a, b, c]: [Operand; 3]) -> Takes {
    let rule = |operand: Operand| TensorRule {
        element: operand.element,
        layout: Some(TensorLayout::ChannelsLast),
        alignment: operand.alignment,
        pitched: false,
    };
    // The tensor cores read f32 operands as tf32, which a problem has to ask for.
    let [a, b] = [a, b].map(|x| if x.element == DataType::F32 { Operand { element: DataType::Tf32, ..x } } else { x });
    let max_rank = if a.layout == Layout::Ndhwc { 3 } else { 2 };
    let any = Takes::new(max_rank, kind.tensors([a, b, c]).map(rule), Fusion::Linear);
    Takes { stride: (kind == ConvKind::Dgrad).then_some([1; 3]), ..any }
}
