//! GPU architectures, as CUDA numbers them.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const VERSIONS: [u32; 22] =
    [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121];

/// A compilation target such as `80` or `90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Arch {
    /// Ten times the compute capability.
    pub version: u32,
    pub features: Features,
}

/// Which instructions a target may use beyond those that later GPUs keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Features {
    Portable,
    /// The `f` suffix: those of its family.
    Family,
    /// The `a` suffix: those of this architecture alone.
    Specific,
}

impl Arch {
    pub const fn portable(version: u32) -> Self {
        Self { version, features: Features::Portable }
    }

    /// Every target from CUDA 11 to 13.5 that has kernels here, in order.
    pub fn known() -> impl Iterator<Item = Self> {
        VERSIONS.into_iter().flat_map(|version| {
            let all =
                [Features::Portable, Features::Family, Features::Specific].map(|features| Self { version, features });
            all.into_iter().filter(|arch| arch.is_possible())
        })
    }

    /// Versions past the last known one are taken on trust.
    fn is_possible(self) -> bool {
        let first_with_suffix = match self.features {
            Features::Portable => 0,
            Features::Specific => 90,
            Features::Family => 100,
        };
        let later = VERSIONS[VERSIONS.len() - 1]..300;
        self.version >= first_with_suffix && (VERSIONS.contains(&self.version) || later.contains(&self.version))
    }

    pub const fn specific(version: u32) -> Self {
        Self { version, features: Features::Specific }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.features {
            Features::Portable => "",
            Features::Family => "f",
            Features::Specific => "a",
        };
        write!(f, "{}{suffix}", self.version)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a GPU architecture; write a compute capability from 50 up, such as 80, 8.6, sm_89 or 90a")]
pub struct ParseArchError(pub String);

impl FromStr for Arch {
    type Err = ParseArchError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.trim().to_lowercase().replace(['.', '_'], "");
        // CMake's and PyTorch's suffixes choose between machine code and PTX. A portable architecture gets both.
        let plain = ["-real", "-virtual", "+ptx"].iter().find_map(|kind| plain.strip_suffix(kind)).unwrap_or(&plain);
        let plain = plain.trim_start_matches("sm").trim_start_matches("compute");
        let (digits, features) = match (plain.strip_suffix('a'), plain.strip_suffix('f')) {
            (Some(digits), _) => (digits, Features::Specific),
            (_, Some(digits)) => (digits, Features::Family),
            _ => (plain, Features::Portable),
        };
        let arch = digits.parse().ok().map(|version| Self { version, features });
        arch.filter(|arch| arch.is_possible()).ok_or_else(|| ParseArchError(text.to_owned()))
    }
}

impl Serialize for Arch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Arch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Arch {
    fn schema_name() -> Cow<'static, str> {
        "Arch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": "^[0-9]+[af]?$" })
    }
}
