//! What the manifest records about a native kernel.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The choices that went into a native kernel, beyond its tile and what it takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "NativeDesign")]
pub struct Design {
    /// The oldest architecture that it is sized for: 70, 80 or 90.
    pub generation: u32,
    /// Absent in the manifests of 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<Algorithm>,
    /// Whether the filter always streams through shared memory. Otherwise it stays there when it fits.
    pub streamed: bool,
    /// Whether the algorithm runs on the layer that goes the other way, from the output channels to the input's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mirrored: bool,
    /// Absent in a few-channels kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fitted_to: Option<Fit>,
    /// Absent in the manifests of 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    pub launch: Launch,
}

/// How a kernel computes its result. The headers have a folder of each name, and see each field as a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Algorithm {
    /// fprop, with the filter in shared memory.
    Resident {
        /// The output channels that a block works on.
        columns: u32,
        /// Whether stores to an output of odd sizes wait until they fill a sector of memory.
        carries: bool,
        /// Whether the input under a tile comes in bands, each under a part of the filter.
        bands: bool,
    },
    /// fprop or dgrad as a GEMM whose operands both stream through shared memory.
    Streamed {
        /// Of a block's tile: output channels, or in dgrad the values of a cell.
        columns: u32,
    },
    /// fprop over planes, by multiply-adds on columns of the input.
    Direct {
        /// The output pixels below each other that a thread has.
        rows: u32,
        /// The output channels that a block works on.
        columns: u32,
    },
    /// dgrad as a window that slides down dy, with the filter in shared memory.
    Sliding {
        /// The output channels whose filter it makes room for.
        usual_k: u32,
    },
    /// wgrad as a GEMM whose inner dimension, the pixels, is split among the blocks.
    SplitK {
        /// The elements of a window that a block works on.
        rows: u32,
        /// The output channels that a block works on.
        columns: u32,
        /// Whether a channels-first dy is copied in aligned chunks wherever its planes start, and then shifted.
        shifts: bool,
        /// Whether each pixel's window is copied by itself, so that tiles can run across rows and images.
        streams: bool,
    },
    /// Any pass of a grouped layer in channels last, as strips that threads go down with the sums in their registers.
    Rolling {
        engine: Engine,
        /// The result's channels that a thread has.
        vector: u32,
        /// The sets of a thread's channels, or with tensor cores of a warp's, that a block works on.
        bundles: u32,
        /// Of the pipeline.
        stages: u32,
        /// What the tensors' channel counts are multiples of.
        alignment: u32,
    },
    /// Any pass of a grouped layer in either layout, through a plane for each channel in shared memory.
    Planar {
        engine: Engine,
        /// The result's channels in a tile, or in wgrad the output's.
        planes: u32,
        images: u32,
        /// Its depth, height and width.
        tile: [u32; 3],
        /// The adjacent pixels of a row that are worked on together.
        run: u32,
        /// The runs that a warp takes at once.
        warp_runs: u32,
        /// In wgrad, the rows of the filter that a warp has sums for.
        lines: u32,
        /// What the channel counts of channels-last tensors are multiples of.
        alignment: u32,
        /// In pixels: of where a tile's first row starts to read.
        row_alignment: u32,
    },
    /// Any pass of any grouped layer, term by term.
    Plain,
}

/// What multiplies in a kernel for grouped layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Engine {
    /// Multiply-adds.
    Fma,
    /// Tensor cores, with a row of the filter as a banded matrix over adjacent pixels.
    Toeplitz,
    /// Tensor cores, with a tap as a matrix over the channels of one group or several.
    BlockDiagonal,
}

/// What the registry compares among the untuned kernels that take a problem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "NativeCost")]
pub struct Cost {
    /// The lowest wins, whatever the rest. It is below 2^31.
    pub precedence: u32,
    pub tiled: Tiled,
    /// Each tile costs as much as so many more columns would.
    pub tile_overhead: u32,
}

/// What the columns of a kernel's tiles cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tiled {
    #[default]
    OutputChannels,
    InputChannels,
    /// The input's channels times its strides.
    CellValues,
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
