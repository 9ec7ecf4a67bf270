//! What the manifest records about a native kernel.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The choices that went into a native kernel, beyond its tile and what it takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "NativeDesign")]
pub struct Design {
    /// The oldest architecture that it is sized for: 70, 80 or 90.
    pub generation: u32,
    /// Whether the filter always streams through shared memory. Otherwise it stays there when it fits.
    pub streamed: bool,
    /// Absent in a few-channels kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fitted_to: Option<Fit>,
    pub launch: Launch,
}

/// The problems that a fixed-channels kernel is fastest on. It is right on others too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Fit {
    /// The padding before each row.
    pub pad: u32,
    /// The most output pixels of a row that are worked on together.
    pub strip_width: u32,
}

/// How to start the kernel. Its parameters are a `tilegen_problem` and a `tilegen_arguments`, by value. It is right
/// on a one-dimensional grid of any size, and fastest when the grid just fills the GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub threads: u32,
    /// Bytes of dynamic shared memory.
    pub shared_memory: u32,
    /// The grid to use, per multiprocessor.
    pub blocks_per_multiprocessor: u32,
    /// How many times it is launched, with the `pass` of its arguments counting from 0.
    pub passes: u32,
    /// A smaller block that will do for the launches after the first. It fits beside that one's, and so starts early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub later_block: Option<Block>,
    /// Bytes of workspace for each block of the grid. They need no clearing.
    pub workspace_per_block: u32,
}

/// Stands in for the fields of the same names in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    pub threads: u32,
    pub shared_memory: u32,
}
