//! The list of kernels that everything else is derived from.

use std::path::{Component, Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arch, Choice, Kernel, NativeParameters, Row, cutlass::Release};

/// Goes up only when a field changes its meaning or goes away. Readers skip fields that they do not know.
pub const SCHEMA_VERSION: u32 = 1;

/// The contents of `manifest.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub schema_version: u32,
    /// The library's name and the prefix of its symbols.
    pub name: String,
    /// The CUDA version that the kernels were selected for.
    pub cuda_version: String,
    /// The release of CUTLASS whose catalogue the `cutlass` kernels come from; absent if there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cutlass_version: Option<Release>,
    pub architectures: Vec<Arch>,
    /// What `--tuning` built into the registry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    /// Present if there are native kernels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_parameters: Option<NativeParameters>,
    /// The rows of `--problems`, and the problems of `--tuning`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Row>,
    pub kernels: Vec<Kernel>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not a manifest: {0}")]
    Json(#[from] serde_json::Error),
    #[error("`schema_version` is {0}, and this release reads up to {SCHEMA_VERSION}; update tilegen")]
    Newer(u32),
    #[error("`{0}` is not a path below the manifest's folder; generate the manifest again")]
    Path(String),
    #[error("`{0}` is not a C identifier; generate the manifest again")]
    Name(String),
}

impl Manifest {
    /// Reads a manifest whose names are safe to put in source code and whose paths stay in its folder.
    pub fn from_json(text: &str) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Version {
            schema_version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let Version { schema_version } = serde_json::from_str(text)?;
        if schema_version > SCHEMA_VERSION {
            return Err(ReadError::Newer(schema_version));
        }
        let manifest: Self = serde_json::from_str(text)?;
        manifest.check()?;
        Ok(manifest)
    }

    /// The JSON Schema of `manifest.json`.
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Self)
    }

    /// Refuses names that are not identifiers and paths that leave the folder.
    pub fn check(&self) -> Result<(), ReadError> {
        let names = self.kernels.iter().flat_map(|kernel| [&kernel.name, &kernel.symbol]);
        if let Some(name) = names.chain([&self.name]).find(|name| !is_identifier(name)) {
            return Err(ReadError::Name(name.clone()));
        }
        let built = self
            .kernels
            .iter()
            .flat_map(|kernel| &kernel.builds)
            .flat_map(|build| [&build.ptx, &build.cubin].into_iter().chain(&build.portable_ptx));
        let mut paths = self.kernels.iter().map(|kernel| &kernel.source).chain(built);
        paths.find(|path| !is_inner_path(path)).map_or(Ok(()), |path| Err(ReadError::Path(path.clone())))
    }
}

/// Whether `name` is a letter, and then letters, digits and `_`.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether `path` stays below the folder that it is relative to, and needs no quoting in any language.
pub fn is_inner_path(path: &str) -> bool {
    !path.is_empty()
        && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte))
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}
