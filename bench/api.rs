//! One use of the Rust API, for `interfaces.py` to time.

use std::{env, hint::black_box, path::Path};

use anyhow::{Result, bail};
use tilegen::{
    Call, Problem, Registry, Scalars, Target,
    abi::Slot,
    f16,
    reference::Reference,
    registry::{RawBuffer, RawStream},
    shape::Shape,
};
use tilegen_generator::{Builder, input, problems};

const LIBRARY: &str = "emitted/lib/libtilegen_kernels.so";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["builder", file] => drop(Builder::new().problems(file).architectures("90").compile()?),
        ["manifest", file] => drop(black_box(input::read_manifest(Path::new(file))?)),
        ["select", file] => select(file)?,
        ["run", file, calls] => run(file, calls.parse()?)?,
        ["reference", batch] => reference(batch.parse()?)?,
        _ => bail!("usage: api builder|manifest|select FILE, api run FILE CALLS, or api reference BATCH"),
    }
    Ok(())
}

fn open(file: &str) -> Result<(Registry, Vec<Problem>)> {
    let rows = problems::read(Path::new(file), &Default::default())?;
    // SAFETY: the benchmark has just built it.
    Ok((unsafe { Registry::open(LIBRARY) }?, rows.iter().map(|row| row.problem).collect()))
}

fn select(file: &str) -> Result<()> {
    let (registry, problems) = open(file)?;
    Ok(problems.iter().try_for_each(|problem| registry.select(problem, Target::Architecture(90)).map(drop))?)
}

/// With an empty batch a call makes every check and the selection, and launches nothing.
fn run(file: &str, calls: u32) -> Result<()> {
    let (registry, problems) = open(file)?;
    let problem = Problem { n: 0, ..problems[0] };
    // SAFETY: no kernel runs, so the buffers are never touched.
    let (stream, [x, w, mut y]) = unsafe { (RawStream::new(0), [(); 3].map(|()| RawBuffer::<f16>::new(256, 1 << 30))) };
    Ok((0..calls).try_for_each(|_| registry.run(Call::new(&stream, &problem, &x, &w, &mut y)))?)
}

fn reference(batch: u32) -> Result<()> {
    let problem = Problem::new(batch, [1, 64, 64], 3, 32, [1, 3, 3]);
    let [x, w, _] = Shape::operands(&problem);
    let [x, w] = [x, w].map(|shape| vec![0x3c; shape.bytes() as usize]);
    black_box(Reference::new(&problem, Scalars::default(), &[(Slot::A, &x), (Slot::B, &w)])?.result());
    Ok(())
}
