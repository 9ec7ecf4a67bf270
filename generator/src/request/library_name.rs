//! What `--name` may be. It starts the C symbols, and names a header, two libraries and a Python package.

use anyhow::Result;
use tilegen_manifest::is_identifier;

use crate::bad_input;

/// Headers, libraries and modules that the emitted code or its usual callers need, and that ours would hide.
const TAKEN: &str = "\
    alloca assert complex ctype dlfcn endian errno features fenv float inttypes libintl limits locale malloc math \
    memory pthread sched setjmp signal stdarg stdbool stddef stdint stdio stdlib string strings time unistd wchar \
    wctype builtin_types channel_descriptor cublas cuda cuda_bf16 cuda_device_runtime_api cuda_fp16 cuda_runtime \
    cuda_runtime_api cudnn device_launch_parameters device_types driver_functions driver_types library_types mma \
    surface_types texture_types vector_functions vector_types \
    c cudart dl gcc gcc_s m rt util \
    collections copy ctypes dataclasses functools itertools numpy pathlib torch torchvision typing";

pub fn check(name: &str) -> Result<()> {
    let fault = if !is_identifier(name) || name.len() > 64 {
        "it starts C symbols, so it must be a letter and then up to 63 letters, digits or `_`, such as `my_kernels`"
            .to_owned()
    } else if TAKEN.split_whitespace().any(|taken| taken == name) {
        format!("its files would hide the system's header, library or Python module of that name; try `{name}_kernels`")
    } else {
        return Ok(());
    };
    Err(bad_input!("`{name}` cannot name a library: {fault}"))
}
