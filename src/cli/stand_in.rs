//! Lets CUTLASS's CMake call tilegen as `Python3_EXECUTABLE`.

use std::{env, ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command};

use anyhow::{Context, Result};

/// The arguments to parse. A call of generator.py becomes ours; any other call of Python goes to `python3`.
pub fn arguments() -> Result<Vec<OsString>> {
    let mut arguments: Vec<_> = env::args_os().collect();
    let Some(first) = arguments.get(1).map(Path::new) else { return Ok(arguments) };
    let is_flag = first.as_os_str().as_encoded_bytes().starts_with(b"-");
    if first.file_name() == Some("generator.py".as_ref()) && !is_flag {
        arguments.insert(1, "--as-generator-py".into());
    } else if first == "-c" || first == "-m" || (first.extension() == Some("py".as_ref()) && !is_flag) {
        return Err(Command::new("python3").args(&arguments[1..]).exec()).context("cannot hand this call to python3");
    }
    Ok(arguments)
}
