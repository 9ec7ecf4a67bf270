//! Compiles one line, which tells a toolchain that does not work from a kernel that does not compile.

use anyhow::Result;
use tilegen_templates::{INCLUDE, files_below};

use super::step::{Input, Step, Tool, words};
use crate::render::unit::{COMPAT_INCLUDES, DEVICE_FLAGS};
use crate::toolchain::Toolchain;

/// nvcc has failed on a kernel that does nothing.
#[derive(Debug, thiserror::Error)]
#[error(
    "{failure}\n  help: if the errors are in the system's headers, nvcc is too old for `{host}`: install an older \
     g++ or clang++ and name it in --host-compiler or CXX, or name a newer CUDA in --cuda or CUDA_HOME"
)]
pub struct Unusable {
    failure: String,
    host: String,
}

pub fn try_toolchain(toolchain: &Toolchain) -> Result<()> {
    let headers = files_below(&INCLUDE).into_iter().map(|(path, text)| (format!("include/{path}"), text));
    let files = headers.filter(|(path, _)| path.starts_with(COMPAT_INCLUDES));
    let files = files.chain([("empty.cu".to_owned(), "__global__ void empty() {}\n")]);
    let step = Step {
        title: "an empty kernel".to_owned(),
        inputs: files.map(|(path, text)| (path, Input::Text(text.to_owned()))).collect(),
        commands: vec![(Tool::Nvcc, words(&format!("-std=c++17 {DEVICE_FLAGS} -I{COMPAT_INCLUDES} -c empty.cu")))],
        ..Step::default()
    };
    let work = tempfile::tempdir()?;
    step.lay_out(work.path())?;
    let unusable = |error| Unusable { failure: format!("{error:#}"), host: toolchain.host.version.clone() };
    Ok(step.run(work.path(), work.path(), toolchain, None).map(drop).map_err(unusable)?)
}
