//! The C++ of instances of CUTLASS's 3.x API.

mod schedules;

use anyhow::Result;
use serde::Serialize;
use tilegen_manifest::{
    ConvKind, DataType, Kernel, Layout, Operand,
    cutlass::{
        Design, MathOperation,
        v3::{Details, Scaling, Widening},
    },
};

use super::{Instance, tags};
use crate::render::template;

/// The template arguments of `tilegen::v3::Gemm` and `tilegen::v3::Conv`.
#[derive(Serialize)]
struct Arguments<'a> {
    symbol: &'a str,
    arch_tag: u32,
    conv_kind: Option<&'static str>,
    class: &'static str,
    tile: String,
    cluster: String,
    a: String,
    b: String,
    c: String,
    d: String,
    accumulator: &'static str,
    scalar: &'static str,
    kernel_schedule: String,
    epilogue_schedule: String,
    tile_scheduler: &'static str,
    epilogue_tile: &'static str,
    /// The optional arguments, with their commas.
    options: String,
}

pub fn instance(kernel: &Kernel, design: &Design, details: &Details) -> Result<Instance> {
    let (symbol, arguments) = (&kernel.symbol, arguments(kernel, design, details));
    if kernel.conv_kind.is_some() {
        return Ok(Instance {
            headers: &["tilegen/cutlass/v3/conv.cuh"],
            definition: template("cutlass/v3/conv.tera", &arguments)?,
            library_headers: &["conv_operation_3x.hpp"],
            operation: format!("ConvOperation3x<cutlass::conv::device::ConvUniversalAdapter<{symbol}_kernel>>"),
        });
    }
    const ADAPTER: &str = "cutlass/gemm/device/gemm_universal_adapter.h";
    const PLAIN: &str = "gemm_operation_3x.hpp";
    // It defines a macro that the other operations use, and that the plain one undefines.
    const UTIL: &str = "cutlass/library/util.h";
    let sparse = design.instruction.class.is_sparse();
    let (variety, headers): (_, &[_]) = match details.scaling {
        Some(Scaling::BlockScaled { .. }) => (
            if sparse { "BlockScaledSparse" } else { "BlockScaled" },
            &[ADAPTER, PLAIN, UTIL, "block_scaled_gemm_operation_3x.hpp"],
        ),
        Some(Scaling::Blockwise { .. }) => ("Blockwise", &[ADAPTER, PLAIN, UTIL, "blockwise_gemm_operation_3x.hpp"]),
        _ if sparse => ("Sparse", &[ADAPTER, PLAIN, UTIL, "sparse_gemm_operation_3x.hpp"]),
        _ => ("", &[ADAPTER, PLAIN]),
    };
    let (grouped, moe) = (if details.grouped { "Grouped" } else { "" }, if details.moe { "MoeGrouped" } else { "" });
    Ok(Instance {
        headers: &["tilegen/cutlass/v3/gemm.cuh"],
        definition: template("cutlass/v3/gemm.tera", &arguments)?,
        library_headers: if details.grouped || details.moe {
            &[ADAPTER, PLAIN, UTIL, "grouped_gemm_operation_3x.hpp"]
        } else {
            headers
        },
        operation: format!(
            "{grouped}{variety}{moe}GemmUniversal3xOperation<cutlass::gemm::device::GemmUniversalAdapter<{symbol}_kernel>>"
        ),
    })
}

fn arguments<'a>(kernel: &'a Kernel, design: &Design, details: &Details) -> Arguments<'a> {
    let list = |[m, n, k]: [u32; 3]| format!("{m}, {n}, {k}");
    let [a, b] = inputs(kernel, design, details);
    let [c, d] = [(kernel.c, 0), (details.d, 1)].map(|(tensor, index)| {
        operand(tags::element(tensor.element), &layout(tensor, details), details.epilogue_alignments[index])
    });
    Arguments {
        symbol: &kernel.symbol,
        arch_tag: design.arch_tag,
        conv_kind: kernel.conv_kind.map(|kind| match kind {
            ConvKind::Fprop => "Fprop",
            ConvKind::Dgrad => "Dgrad",
            ConvKind::Wgrad => "Wgrad",
        }),
        class: tags::opcode_class(design.instruction.class),
        // The tile of an SM100 convolution is its whole cluster's, but the builder wants one instruction's.
        tile: list(match (kernel.conv_kind, design.instruction.shape) {
            (Some(_), [m, n, _]) => [m, n, kernel.tile[2]],
            _ => kernel.tile,
        }),
        cluster: list(details.cluster),
        a,
        b,
        c,
        d,
        accumulator: tags::element(kernel.accumulator),
        scalar: tags::element(design.scalar),
        kernel_schedule: match kernel.conv_kind {
            Some(_) => schedules::conv_kernel(design, details),
            None => schedules::gemm_kernel(design, details),
        },
        epilogue_schedule: schedules::epilogue(design, details),
        tile_scheduler: if details.schedule.stream_k { "cutlass::gemm::StreamKScheduler" } else { "void" },
        epilogue_tile: if schedules::has_narrow_epilogue(design, details) {
            "tilegen::v3::Shape<128, 64>"
        } else {
            "cutlass::epilogue::collective::EpilogueTileAuto"
        },
        options: match details.scaling {
            _ if details.moe => ", void, cutlass::gemm::MoEProblemShape<cute::Shape<int, int, int>>".to_owned(),
            Some(Scaling::BlockScaled { output_vector: Some(vector), output_factor, output_layout, .. }) => {
                let factor = tags::element(output_factor.unwrap_or(DataType::Ue8m0));
                let layout = tags::layout(output_layout.unwrap_or(Layout::RowMajor));
                format!(", tilegen::v3::ScaleFactors<{factor}, {layout}, {vector}>")
            }
            _ => String::new(),
        },
    }
}

/// A and B, whose element or layout tells the builder how they are scaled.
fn inputs(kernel: &Kernel, design: &Design, details: &Details) -> [String; 2] {
    [("A", kernel.a, details.conjugate[0]), ("B", kernel.b, details.conjugate[1])].map(|(side, tensor, conjugate)| {
        let (mut element, mut layout) = (tags::element(tensor.element).to_owned(), layout(tensor, details));
        match details.scaling {
            Some(Scaling::BlockScaled { factor, .. }) => {
                element = format!("cute::tuple<{element}, {}>", tags::element(factor));
                if design.arch_tag == 120 {
                    element = format!("tilegen::v3::WithIntVectorSize<{element}>");
                }
            }
            Some(Scaling::Blockwise { block: [m, n, k] }) => {
                let config = format!("cutlass::detail::Sm{}BlockwiseScaleConfig<{m}, {n}, {k}>", design.arch_tag);
                layout = format!("tilegen::v3::Blockwise{side}<{layout}, {config}>");
            }
            Some(Scaling::MixedInput { widening, shuffled }) if side == "A" => {
                element = widened(element, kernel.b.element, widening);
                if shuffled {
                    layout = format!("tilegen::v3::ShuffledA<{layout}, {}>", tensor.element.bits());
                }
            }
            _ if design.instruction.operation == MathOperation::Complex => {
                element = format!("cute::tuple<{element}, cute::{}>", if conjugate { "conjugate" } else { "identity" });
            }
            _ => {}
        }
        operand(&element, &layout, tensor.alignment)
    })
}

/// A narrow element with the types of its scale and zero point.
fn widened(narrow: String, wide: DataType, widening: Widening) -> String {
    let scale = tags::element(wide);
    match widening {
        Widening::Convert => narrow,
        // Integers become FP8 through a table of eight scaled values.
        Widening::Scale if wide.bits() == 8 => format!("cute::tuple<{narrow}, cutlass::Array<{scale}, 8>>"),
        Widening::Scale => format!("cute::tuple<{narrow}, {scale}>"),
        Widening::ScaleAndZeroPoint => format!("cute::tuple<{narrow}, {scale}, {scale}>"),
    }
}

fn layout(tensor: Operand, details: &Details) -> String {
    [tags::layout(tensor.layout), if details.grouped { "*" } else { "" }].concat()
}

fn operand(element: &str, layout: &str, alignment: u32) -> String {
    format!("tilegen::v3::Operand<{element}, {layout}, {alignment}>")
}
