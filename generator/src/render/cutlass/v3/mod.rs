//! The C++ of instances of CUTLASS's 3.x API.
//!
//! It is formatted here and not by Tera, which would take most of the time of writing 200,000 of them.

mod schedules;

use std::{
    borrow::Cow,
    fmt::{self, Display},
};

use tilegen_manifest::{
    ConvKind, DataType, Kernel, Layout, Operand,
    cutlass::{
        Design, MathOperation,
        v3::{Details, Scaling, Widening},
    },
};

use super::{Instance, tags};

pub fn instance(kernel: &Kernel, design: &Design, details: &Details) -> Instance {
    match kernel.conv_kind {
        Some(conv_kind) => conv(kernel, conv_kind, design, details),
        None => gemm(kernel, design, details),
    }
}

fn conv(kernel: &Kernel, conv_kind: ConvKind, design: &Design, details: &Details) -> Instance {
    let (symbol, arch) = (&kernel.symbol, design.arch_tag);
    // The tile of an SM100 convolution is its whole cluster's, but the builder wants one instruction's.
    let ([m, n, _], k) = (design.instruction.shape, kernel.tile[2]);
    let ([a, b], [c, _]) = (inputs(kernel, design, details), outputs(kernel, details));
    let [accumulator, scalar] = [kernel.accumulator, design.scalar].map(tags::element);
    let (cluster, mainloop, epilogue) =
        (shape(details.cluster), schedules::conv_kernel(design, details), schedules::epilogue(design, details));
    Instance {
        headers: &["tilegen/cutlass/v3/conv.cuh"],
        definition: format!(
            "struct {symbol}_kernel : tilegen::v3::Conv<
    cutlass::arch::Sm{arch}, cutlass::conv::Operator::k{conv_kind:?}, {m}, {n}, {k}, {cluster},
    {a},
    {b},
    {c},
    {accumulator}, {scalar}, {mainloop}, {epilogue}>::Kernel {{}};
"
        ),
        library_headers: &["conv_operation_3x.hpp"],
        operation: format!("ConvOperation3x<cutlass::conv::device::ConvUniversalAdapter<{symbol}_kernel>>"),
    }
}

fn gemm(kernel: &Kernel, design: &Design, details: &Details) -> Instance {
    let (symbol, arch, class) = (&kernel.symbol, design.arch_tag, tags::opcode_class(design.instruction.class));
    let [tile, cluster] = [kernel.tile, details.cluster].map(shape);
    let ([a, b], [c, d]) = (inputs(kernel, design, details), outputs(kernel, details));
    let [accumulator, scalar] = [kernel.accumulator, design.scalar].map(tags::element);
    let (mainloop, epilogue) = (schedules::gemm_kernel(design, details), schedules::epilogue(design, details));
    let scheduler = if details.schedule.stream_k { "cutlass::gemm::StreamKScheduler" } else { "void" };
    let epilogue_tile = match schedules::has_narrow_epilogue(design, details) {
        true => "tilegen::v3::Shape<128, 64>",
        false => "cutlass::epilogue::collective::EpilogueTileAuto",
    };
    let options = match details.scaling {
        _ if details.moe => ", void, cutlass::gemm::MoEProblemShape<cute::Shape<int, int, int>>".to_owned(),
        Some(Scaling::BlockScaled { output_vector: Some(vector), output_factor, output_layout, .. }) => {
            let factor = tags::element(output_factor.unwrap_or(DataType::Ue8m0));
            let layout = tags::layout(output_layout.unwrap_or(Layout::RowMajor));
            format!(", tilegen::v3::ScaleFactors<{factor}, {layout}, {vector}>")
        }
        _ => String::new(),
    };
    let (library_headers, operation) = library_operation(design, details);
    Instance {
        headers: &["tilegen/cutlass/v3/gemm.cuh"],
        definition: format!(
            "struct {symbol}_kernel : tilegen::v3::Gemm<
    cutlass::arch::Sm{arch}, {class}, {tile}, {cluster},
    {a},
    {b},
    {c},
    {d},
    {accumulator}, {scalar}, {mainloop}, {epilogue},
    {scheduler}, {epilogue_tile}{options}>::Kernel {{}};
"
        ),
        library_headers,
        operation: [operation, "<cutlass::gemm::device::GemmUniversalAdapter<", symbol, "_kernel>>"].concat(),
    }
}

/// The class that wraps a GEMM in CUTLASS's library, after the headers that it needs.
fn library_operation(design: &Design, details: &Details) -> (&'static [&'static str], &'static str) {
    const ADAPTER: &str = "cutlass/gemm/device/gemm_universal_adapter.h";
    const PLAIN: &str = "gemm_operation_3x.hpp";
    // It defines a macro that the other operations use, and that the plain one undefines.
    const UTIL: &str = "cutlass/library/util.h";
    const GROUPED: &[&str] = &[ADAPTER, PLAIN, UTIL, "grouped_gemm_operation_3x.hpp"];
    const SCALED: &[&str] = &[ADAPTER, PLAIN, UTIL, "block_scaled_gemm_operation_3x.hpp"];
    const BLOCKWISE: &[&str] = &[ADAPTER, PLAIN, UTIL, "blockwise_gemm_operation_3x.hpp"];
    const SPARSE: &[&str] = &[ADAPTER, PLAIN, UTIL, "sparse_gemm_operation_3x.hpp"];
    let (Details { grouped, moe, .. }, sparse) = (*details, design.instruction.class.is_sparse());
    match details.scaling {
        Some(Scaling::BlockScaled { .. }) if grouped => (GROUPED, "GroupedBlockScaledGemmUniversal3xOperation"),
        Some(Scaling::BlockScaled { .. }) if moe => (GROUPED, "BlockScaledMoeGroupedGemmUniversal3xOperation"),
        Some(Scaling::BlockScaled { .. }) if sparse => (SCALED, "BlockScaledSparseGemmUniversal3xOperation"),
        Some(Scaling::BlockScaled { .. }) => (SCALED, "BlockScaledGemmUniversal3xOperation"),
        Some(Scaling::Blockwise { .. }) if grouped => (GROUPED, "GroupedBlockwiseGemmUniversal3xOperation"),
        Some(Scaling::Blockwise { .. }) => (BLOCKWISE, "BlockwiseGemmUniversal3xOperation"),
        _ if grouped => (GROUPED, "GroupedGemmUniversal3xOperation"),
        _ if moe => (GROUPED, "MoeGroupedGemmUniversal3xOperation"),
        _ if sparse => (SPARSE, "SparseGemmUniversal3xOperation"),
        _ => (&[ADAPTER, PLAIN], "GemmUniversal3xOperation"),
    }
}

fn shape([m, n, k]: [u32; 3]) -> String {
    format!("tilegen::v3::Shape<{m}, {n}, {k}>")
}

/// C and D.
fn outputs(kernel: &Kernel, details: &Details) -> [Argument; 2] {
    let [c, d] = details.epilogue_alignments;
    [(kernel.c, c), (details.d, d)].map(|(tensor, alignment)| Argument::new(Operand { alignment, ..tensor }, details))
}

/// A and B, whose element or layout tells the builder how they are scaled.
fn inputs(kernel: &Kernel, design: &Design, details: &Details) -> [Argument; 2] {
    [("A", kernel.a, details.conjugate[0]), ("B", kernel.b, details.conjugate[1])].map(|(side, tensor, conjugate)| {
        let Argument { mut element, mut layout, alignment } = Argument::new(tensor, details);
        match details.scaling {
            Some(Scaling::BlockScaled { factor, .. }) => {
                element = format!("cute::tuple<{element}, {}>", tags::element(factor)).into();
                if design.arch_tag == 120 {
                    element = format!("tilegen::v3::WithIntVectorSize<{element}>").into();
                }
            }
            Some(Scaling::Blockwise { block: [m, n, k] }) => {
                let config = format!("cutlass::detail::Sm{}BlockwiseScaleConfig<{m}, {n}, {k}>", design.arch_tag);
                layout = format!("tilegen::v3::Blockwise{side}<{layout}, {config}>").into();
            }
            Some(Scaling::MixedInput { widening, shuffled }) if side == "A" => {
                element = widened(&element, kernel.b.element, widening).into();
                if shuffled {
                    layout = format!("tilegen::v3::ShuffledA<{layout}, {}>", tensor.element.bits()).into();
                }
            }
            _ if design.instruction.operation == MathOperation::Complex => {
                element = format!("cute::tuple<{element}, cute::{}>", if conjugate { "conjugate" } else { "identity" })
                    .into();
            }
            _ => {}
        }
        Argument { element, layout, alignment }
    })
}

/// A narrow element with the types of its scale and zero point.
fn widened(narrow: &str, wide: DataType, widening: Widening) -> String {
    let scale = tags::element(wide);
    match widening {
        Widening::Convert => narrow.to_owned(),
        // Integers become FP8 through a table of eight scaled values.
        Widening::Scale if wide.bits() == 8 => format!("cute::tuple<{narrow}, cutlass::Array<{scale}, 8>>"),
        Widening::Scale => format!("cute::tuple<{narrow}, {scale}>"),
        Widening::ScaleAndZeroPoint => format!("cute::tuple<{narrow}, {scale}, {scale}>"),
    }
}

/// A `tilegen::v3::Operand`.
struct Argument {
    element: Cow<'static, str>,
    layout: Cow<'static, str>,
    alignment: u32,
}

impl Argument {
    fn new(tensor: Operand, details: &Details) -> Self {
        let layout = tags::layout(tensor.layout);
        Self {
            element: tags::element(tensor.element).into(),
            layout: if details.grouped { [layout, "*"].concat().into() } else { layout.into() },
            alignment: tensor.alignment,
        }
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tilegen::v3::Operand<{}, {}, {}>", self.element, self.layout, self.alignment)
    }
}
