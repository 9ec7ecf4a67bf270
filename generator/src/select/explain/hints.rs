//! What a request that selects less than expected most likely meant.

use itertools::Itertools;
use regex::Regex;
use strum::VariantArray;
use tilegen_manifest::{Backend, Operation, parse_word};

use crate::{catalog::Scope, request::Request, select::walk::each_offer};

/// The warning for a filter item that matches nothing.
pub fn dead_item(item: &str) -> String {
    for_item(item).unwrap_or_else(|| format!("`{item}` matches no kernel; `tilegen explain` tells why"))
}

pub fn for_item(item: &str) -> Option<String> {
    // The other operations do stand in names.
    if let Ok(operation @ (Operation::Conv2d | Operation::Conv3d | Operation::RankK | Operation::Rank2K)) =
        parse_word(item.trim_matches(['*', '.']))
    {
        return Some(format!("`{item}` is an operation, which names do not spell out; use --operations {operation}"));
    }
    let instruction = Regex::new(r"(?i)[shi]?\d+x\d+x\d+((?:sp)?gemm|fprop|dgrad|wgrad)").expect("it is valid");
    instruction.is_match(item).then(|| {
        let modern = instruction.replace(item, "$1");
        format!("`{item}` has an instruction's shape, which 3.x names lost in CUTLASS 4.0; drop it, as in `{modern}`")
    })
}

/// A sentence for each operation that was asked for by name, but that CUTLASS lacks on some of the architectures.
pub fn missing_operations(request: &Request) -> Vec<String> {
    let is_searched = !request.is_for_rows_alone() && request.searched_backends().contains(&Backend::Cutlass);
    if !is_searched || request.operations == Operation::VARIANTS {
        return Vec::new();
    }
    // Every architecture has GEMMs and 2D convolutions.
    let rare = request.operations.iter().filter(|operation| ![Operation::Gemm, Operation::Conv2d].contains(operation));
    let missing = |&operation: &Operation| {
        let mut bare = request.sorted_architectures();
        let scope = Scope { operations: vec![operation], full: false, ..request.scope() };
        each_offer(Backend::Cutlass, &scope, |_, kernel| {
            if !bare.is_empty() {
                let served = kernel().architectures;
                bare.retain(|architecture| !served.contains(architecture));
            }
        });
        let list = bare.iter().join(",");
        (!bare.is_empty()).then(|| format!("CUTLASS has no {operation} kernels for architecture {list}"))
    };
    rare.filter_map(missing).collect()
}
