//! The kernels that tuning chose.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GpuModel, Problem};

/// The kernel that the registry's `select` picks for a problem on a GPU, or on another of its architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub gpu: GpuModel,
    pub problem: Problem,
    pub kernel: String,
}
