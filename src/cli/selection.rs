//! The flags that every command selects kernels with. Those that CMake passes may be empty, which counts as none.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, builder::FalseyValueParser};
use itertools::Itertools;
use strum::VariantArray;
use tilegen::gpu;
use tilegen_generator::{
    Request, bad_input,
    catalog::{Level, cutlass::read_families},
    input::list_items,
    problems::{self, Defaults},
    toolchain, tuning,
};
use tilegen_manifest::{Arch, parse_word};

use super::problem_flags::ProblemFlags;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Selection")]
pub struct Selection {
    /// Names to select: `all`, or a list of substrings joined by `*` [default: each family's first tile]
    #[arg(long, value_name = "FILTER")]
    kernels: Vec<String>,
    /// Names to leave out, written like --kernels
    #[arg(long, visible_alias = "ignore-kernels", value_name = "FILTER")]
    exclude_kernels: Vec<String>,
    /// A file of one regular expression a line; overrides --kernels
    #[arg(long, value_name = "FILE")]
    kernel_filter_file: Option<std::ffi::OsString>,
    /// A CSV file of convolutions to select kernels for
    #[arg(long, value_name = "FILE")]
    problems: Option<PathBuf>,
    /// A TOML file of further CUTLASS tiles, channel counts and families
    #[arg(long, value_name = "FILE")]
    families: Option<PathBuf>,
    /// A tuning file, whose winners are selected and built into the registry's choice [`tune` writes: tuning.json]
    #[arg(long, value_name = "FILE")]
    pub tuning: Option<PathBuf>,
    /// Such as 80,90a, or `native` for the local GPU [default: 80,90a]
    #[arg(long, value_name = "LIST")]
    architectures: Vec<String>,
    /// conv2d, conv3d, gemm, rank_k, rank_2k, trmm, symm [default: all]
    #[arg(long, value_name = "LIST")]
    operations: Vec<String>,
    /// fprop, dgrad, wgrad [default: all, but fprop for the rows of --problems]
    #[arg(long, value_name = "LIST")]
    conv_kinds: Vec<String>,
    /// native, cutlass, reference [default: native,cutlass, but native for --problems alone]
    #[arg(long, value_name = "LIST")]
    backend: Vec<String>,
    /// The CUDA version to select for [default: the compiler's, else the one that tilegen fetches]
    #[arg(long, value_name = "VERSION")]
    cuda_version: Option<String>,
    /// The release of CUTLASS to select from, 4.2 to 4.9 [default: that of --cutlass, else the one that tilegen fetches]
    #[arg(long, value_name = "VERSION")]
    cutlass_version: Option<String>,
    /// How many CUTLASS 3.x variants to make: up to four digits, or `max`
    #[arg(long, value_name = "LEVEL")]
    instantiation_level: Option<String>,
    /// Succeed even if nothing is selected
    #[arg(long, env = "TILEGEN_ALLOW_EMPTY", value_parser = FalseyValueParser::new())]
    allow_empty: bool,
    /// Succeed even if no selected kernel takes some rows of --problems
    #[arg(long)]
    allow_unserved: bool,
    /// The library's name and the prefix of its symbols
    #[arg(long, default_value_t = Request::default().name)]
    name: String,
    /// The output folder
    #[arg(long, value_name = "DIR", default_value = "emitted")]
    pub out: PathBuf,
    #[command(flatten)]
    problem_flags: ProblemFlags,
}

impl Selection {
    /// Changes what `--architectures` defaults to.
    pub fn or_architectures(mut self, list: &str) -> Self {
        if items(&self.architectures).next().is_none() {
            self.architectures.push(list.to_owned());
        }
        self
    }

    pub fn request(&self) -> Result<Request> {
        self.request_for(&toolchain::Options::default())
    }

    /// The request for a build with this toolchain, whose version decides which kernels exist.
    pub fn request_for(&self, toolchain: &toolchain::Options) -> Result<Request> {
        let default = Request::default();
        let conv_kinds = words("--conv-kinds", &self.conv_kinds)?;
        let defaults = Defaults { conv_kinds: conv_kinds.clone(), cells: self.problem_flags.0.clone() };
        let problems = match (&self.problems, defaults.cells.first()) {
            (Some(path), _) => problems::read(path, &defaults)?,
            (None, None) => Vec::new(),
            (None, Some((column, _))) => {
                return Err(bad_input!(
                    "--{} describes the rows of --problems FILE, which is not given; to choose kernels by name, use --kernels",
                    column.replace('_', "-")
                ));
            }
        };
        let architectures = architectures(&self.architectures)?;
        let architectures = match &self.tuning {
            _ if !architectures.is_empty() => architectures,
            Some(path) => tuning::targets(path)?,
            None => default.architectures,
        };
        let found_version = || Ok(toolchain::cuda_version(toolchain, &architectures));
        let cuda_version = given(&self.cuda_version).map_or_else(found_version, cuda_version)?;
        let cutlass_version = match given(&self.cutlass_version) {
            Some(text) => text.parse().map_err(|error| bad_input!("--cutlass-version: {error}"))?,
            None => toolchain.cutlass_version(),
        };
        Ok(Request {
            kernels: self.kernels.join(","),
            exclude_kernels: self.exclude_kernels.join(","),
            filter_file: self.kernel_filter_file.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from),
            problems,
            families: self.families.as_ref().map_or(Ok(Vec::new()), |path| read_families(path, &architectures))?,
            tuning: self.tuning.clone(),
            architectures,
            operations: words("--operations", &self.operations)?,
            conv_kinds,
            backends: words("--backend", &self.backend)?,
            native_by_default: false,
            cuda_version,
            cutlass_version,
            instantiation_level: given(&self.instantiation_level).map_or(Ok(Level::Default), instantiation_level)?,
            name: self.name.clone(),
            allow_empty: self.allow_empty,
            allow_unserved: self.allow_unserved,
        })
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn items(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list_items(list))
}

fn words<T: VariantArray + Copy + Ord + Into<&'static str>>(flag: &str, lists: &[String]) -> Result<Vec<T>> {
    let mut words = Vec::new();
    for item in items(lists) {
        if item.eq_ignore_ascii_case("all") {
            words.extend(T::VARIANTS);
        } else {
            words.push(parse_word(item).map_err(|error| bad_input!("{flag}: {error}, all"))?);
        }
    }
    Ok(words.into_iter().sorted().dedup().collect())
}

fn architectures(lists: &[String]) -> Result<Vec<Arch>> {
    let read = |item: &str| {
        if item.eq_ignore_ascii_case("native") {
            return Ok(gpu::all()?.iter().map(|gpu| gpu.model.target()).collect());
        }
        Ok(vec![item.parse().map_err(|error| bad_input!("--architectures: {error}"))?])
    };
    items(lists).map(read).flatten_ok().collect()
}

fn cuda_version(text: &str) -> Result<[u32; 3]> {
    match text.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>() {
        Ok(parts) if parts.len() <= 4 => Ok(std::array::from_fn(|index| parts.get(index).copied().unwrap_or(0))),
        _ => Err(bad_input!("--cuda-version: `{text}` is not a version such as 12.8 or 13.0.88")),
    }
}

fn instantiation_level(text: &str) -> Result<Level> {
    match text.parse() {
        Ok(0) => Ok(Level::Default),
        Ok(level @ 1..=9999) => Ok(Level::Digits(level)),
        _ if text.eq_ignore_ascii_case("max") => Ok(Level::Max),
        _ => Err(bad_input!("--instantiation-level: `{text}` is neither a number of up to four digits nor `max`")),
    }
}
