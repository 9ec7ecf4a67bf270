//! Which kernel serves which problem.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arch, GpuModel, Problem};

/// The kernel that the registry's `select` picks for a problem on a GPU, or on another of its architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub gpu: GpuModel,
    pub problem: Problem,
    pub kernel: String,
}

/// A row of a problem file, in one conv kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub name: String,
    pub problem: Problem,
    /// The name of the kernel that the registry's `select` picks for it, on each requested architecture. One is absent
    /// if no kernel takes the row there, or if a filter left out the row's own kernel and several native ones take it.
    // Many rows have the same kernels, and share them.
    pub kernels: Arc<BTreeMap<Arch, String>>,
}
