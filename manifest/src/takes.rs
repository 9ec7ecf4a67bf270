//! Which problems a kernel takes, as data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DataType, TensorLayout};

/// The limits of one convolution kernel. A field that is absent sets no limit. Triples are depth, height, width.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Takes {
    /// 3 if the problem may have depth, else 2.
    pub max_rank: u32,
    pub input: TensorRule,
    pub filter: TensorRule,
    pub output: TensorRule,
    /// The one input channel count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channels: Option<u32>,
    /// The one output channel count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_channels: Option<u32>,
    /// The input channels and the output channels of each group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_channels: Option<[u32; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter_size: Option<[u32; 3]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stride: Option<[u32; 3]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dilation: Option<[u32; 3]>,
    /// Every tensor must be smaller than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tensor_bytes: Option<u64>,
    pub grouping: Grouping,
    pub fusion: Fusion,
}

impl Takes {
    /// Any sizes and window in one group, for these rules of the input, the filter and the output.
    pub const fn new(max_rank: u32, [input, filter, output]: [TensorRule; 3], fusion: Fusion) -> Self {
        Self {
            max_rank,
            input,
            filter,
            output,
            channels: None,
            output_channels: None,
            group_channels: None,
            filter_size: None,
            stride: None,
            dilation: None,
            max_tensor_bytes: None,
            grouping: Grouping::None,
            fusion,
        }
    }
}

/// What a kernel asks of one tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TensorRule {
    pub element: DataType,
    /// Absent if both channels last and channels first will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<TensorLayout>,
    /// The address and the channel count must be multiples of this many elements.
    pub alignment: u32,
    /// Whether rows may have a pitch.
    pub pitched: bool,
}

/// How many groups of channels a problem may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    None,
    Any,
    /// Each block's tile of output channels lies in one group.
    SingleGroup,
    /// Each block's tile of output channels holds whole groups.
    MultipleGroup,
    Depthwise,
}

/// How much of the epilogue a kernel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fusion {
    /// Alpha and beta.
    Linear,
    /// Bias, scale and activation too.
    Full,
}
