//! The closed sets of words that names, flags, problem files and the manifest share.

/// Defines an enum that has one spelling in JSON, names and flags, and parses in any letter case.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema))]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(ascii_case_insensitive)]
        pub enum $name {
            $(
                $(#[$variant_doc])*
                #[cfg_attr(feature = "json", serde(rename = $word))]
                #[strum(serialize = $word)]
                $variant,
            )*
        }
    };
}
#[cfg(feature = "json")]
pub(crate) use words;

words! {
    /// Where a kernel's code comes from.
    Backend {
        Native = "native",
        Cutlass = "cutlass",
        Reference = "reference",
    }
}

words! {
    /// What a kernel computes. A one-dimensional convolution is a `conv2d` of height 1.
    Operation {
        Conv2d = "conv2d",
        Conv3d = "conv3d",
        Gemm = "gemm",
        RankK = "rank_k",
        Rank2K = "rank_2k",
        Trmm = "trmm",
        Symm = "symm",
    }
}

words! {
    /// The forward pass, the input's gradient or the filter's gradient.
    ConvKind {
        Fprop = "fprop",
        Dgrad = "dgrad",
        Wgrad = "wgrad",
    }
}

impl ConvKind {
    /// Reorders facts about a kernel's `a`, `b` and `c` into those about the input, the filter and the output.
    pub fn tensors<T>(self, [a, b, c]: [T; 3]) -> [T; 3] {
        match self {
            Self::Fprop => [a, b, c],
            Self::Dgrad => [c, b, a],
            Self::Wgrad => [b, c, a],
        }
    }

    /// The inverse of [`Self::tensors`].
    pub fn operands<T>(self, [input, filter, output]: [T; 3]) -> [T; 3] {
        match self {
            Self::Fprop => [input, filter, output],
            Self::Dgrad => [output, filter, input],
            Self::Wgrad => [output, input, filter],
        }
    }
}

words! {
    /// An element type. `tf32` is stored as `f32` and multiplied with ten bits of mantissa.
    DataType {
        F16 = "f16",
        Bf16 = "bf16",
        Tf32 = "tf32",
        F32 = "f32",
        F64 = "f64",
        S8 = "s8",
        U8 = "u8",
        S32 = "s32",
        S4 = "s4",
        U4 = "u4",
        E4m3 = "e4m3",
        E5m2 = "e5m2",
        Cf32 = "cf32",
        Cf64 = "cf64",
        B1 = "b1",
        S2 = "s2",
        U2 = "u2",
        E3m2 = "e3m2",
        E2m3 = "e2m3",
        E2m1 = "e2m1",
        /// An 8-bit float whose format is given at run time.
        F8 = "f8",
        /// The same, of 6 bits.
        F6 = "f6",
        /// The same, of 4 bits.
        F4 = "f4",
        Ue8m0 = "ue8m0",
        Ue4m3 = "ue4m3",
        Ue5m3 = "ue5m3",
        Cbf16 = "cbf16",
        /// An operand that is left out.
        Void = "void",
    }
}

impl DataType {
    /// The size of one element in memory.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Void => 0,
            Self::B1 => 1,
            Self::S2 | Self::U2 => 2,
            Self::S4 | Self::U4 | Self::E2m1 | Self::F4 => 4,
            Self::E3m2 | Self::E2m3 | Self::F6 => 6,
            Self::S8 | Self::U8 | Self::E4m3 | Self::E5m2 | Self::F8 => 8,
            Self::Ue8m0 | Self::Ue4m3 | Self::Ue5m3 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::Tf32 | Self::F32 | Self::S32 | Self::Cbf16 => 32,
            Self::F64 | Self::Cf32 => 64,
            Self::Cf64 => 128,
        }
    }

    /// What its products are usually summed in.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F64 | Self::Cf32 | Self::Cf64 => self,
            Self::Cbf16 => Self::Cf32,
            _ if self.is_integer() => Self::S32,
            _ => Self::F32,
        }
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Self::B1 | Self::S2 | Self::U2 | Self::S4 | Self::U4 | Self::S8 | Self::U8 | Self::S32)
    }
}

words! {
    /// The order of an operand's axes, as a kernel's name spells it.
    Layout {
        Nhwc = "nhwc",
        Ndhwc = "ndhwc",
        Nchw = "nchw",
        Ncdhw = "ncdhw",
        Nc32hw32 = "nc32hw32",
        Nc64hw64 = "nc64hw64",
        C32rsk32 = "c32rsk32",
        C64rsk64 = "c64rsk64",
        /// A 3.x kernel's filter gradient. In memory it is KRSC, like any channels-last filter.
        Kcsr = "kcsr",
        Kcsrt = "kcsrt",
        ColumnMajor = "n",
        RowMajor = "t",
        ColumnMajorInterleaved32 = "n32",
        ColumnMajorInterleaved64 = "n64",
        RowMajorInterleaved32 = "t32",
        RowMajorInterleaved64 = "t64",
    }
}

words! {
    /// Where a convolution tensor of any rank keeps its channels. A filter's K stands where the batch does.
    TensorLayout {
        ChannelsLast = "channels_last",
        ChannelsFirst = "channels_first",
        Interleaved32 = "interleaved32",
        Interleaved64 = "interleaved64",
    }
}

words! {
    /// The last step of the epilogue. `gelu` is the exact form, with the error function.
    Activation {
        None = "none",
        Relu = "relu",
        Relu6 = "relu6",
        LeakyRelu = "leaky_relu",
        Silu = "silu",
        Gelu = "gelu",
        HardSwish = "hard_swish",
    }
}
