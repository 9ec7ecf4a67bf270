//! A translation unit: the definitions of some instances, and a C symbol for each.

use anyhow::Result;
use serde::Serialize;
use tilegen_manifest::{Grouping, Kernel, Operation, cutlass::Api};

use super::Includes;
use crate::render::template;

#[derive(Serialize)]
struct Unit {
    is_conv3d: bool,
    #[serde(flatten)]
    includes: Includes,
    kernels: Vec<String>,
}

/// A source file that defines the symbols of `kernels`.
pub fn unit(kernels: &[&Kernel]) -> Result<String> {
    let (mut headers, mut adapter_headers, mut members) = (Vec::new(), Vec::new(), Vec::new());
    for kernel in kernels {
        let (instance, symbol) = (super::instance(kernel)?, &kernel.symbol);
        let is_3x = matches!(super::design(kernel)?.api, Api::V3(_));
        let adapter = kernel.takes.as_ref().map(|takes| match takes.grouping {
            _ if is_3x => ("Collective", "tilegen/cutlass/v3/conv_adapter.cuh"),
            Grouping::Depthwise => ("Depthwise", "tilegen/cutlass/depthwise.cuh"),
            _ => ("ImplicitGemm", "tilegen/cutlass/implicit_gemm.cuh"),
        });
        headers.extend(instance.headers);
        adapter_headers.extend(adapter.map(|(_, header)| header));
        members.push(match adapter {
            Some((class, _)) => [&instance.definition, "TILEGEN_HOST_KERNEL(", symbol, ", ", class, ")"].concat(),
            None if is_3x => [&instance.definition, "TILEGEN_V3_ENTRY(", symbol, ")"].concat(),
            None => [&instance.definition, "TILEGEN_V2_ENTRY(", symbol, ")"].concat(),
        });
    }
    let includes =
        Includes::new(kernels, headers.into_iter().chain(adapter_headers).chain(["tilegen/cutlass/export.cuh"]));
    let is_conv3d = kernels[0].operation == Operation::Conv3d;
    template("cutlass/unit.cu.tera", &Unit { is_conv3d, includes, kernels: members })
}
