//! Takes steps from the cache, or runs them in parallel.

use std::{
    collections::HashMap,
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use rayon::prelude::*;
use tilegen_manifest::{Backend, Manifest};

use super::{
    Options,
    cache::{Cache, Entry},
    jobs, shard,
    step::{self, DEPENDENCIES, Step},
    trial::{Unusable, try_toolchain},
};
use crate::{
    fingerprint::{digest, digest_of},
    input::counted,
    toolchain::{Toolchain, check_shell_safe, locate},
};

/// In an entry, what the commands printed.
pub const LOG: &str = "log";

pub struct Session<'a> {
    pub options: &'a Options,
    pub toolchain: Toolchain,
    launcher: Option<PathBuf>,
    cache: Cache,
    shards: Vec<PathBuf>,
    /// The folders of headers that a step reaches through links, by the link's name.
    links: Vec<(&'static str, PathBuf)>,
    /// The digests of the headers read so far.
    headers: Mutex<HashMap<String, String>>,
    cache_grew: AtomicBool,
}

impl<'a> Session<'a> {
    pub fn open(manifest: &Manifest, out: &Path, options: &'a Options) -> Result<Self> {
        let cache_dir = options.toolchain.cache_dir()?;
        let cache = Cache::open(&cache_dir)?;
        check_shell_safe(&fs_err::canonicalize(cache_dir)?, "set TILEGEN_CACHE to another folder")?;
        let find = |name: &PathBuf| locate(name).with_context(|| format!("there is no launcher `{}`", name.display()));
        let launcher = options.launcher.as_ref().map(find).transpose()?;

        let architectures = manifest.kernels.iter().flat_map(|kernel| &kernel.architectures).copied().unique();
        let toolchain = Toolchain::find_for(&options.toolchain, &architectures.sorted().collect_vec())?;
        let mut links = vec![("include", out.join("include")), ("cuda", toolchain.cuda.include_dir.clone())];
        if manifest.kernels.iter().any(|kernel| kernel.backend() == Backend::Cutlass) {
            let cutlass = toolchain.cutlass_dir()?;
            crate::catalog::cutlass::releases::check_headers(&cutlass, &manifest.kernels)?;
            links.push(("cutlass", cutlass));
        }
        let shards = if options.link_only { shard::stores(out)? } else { Vec::new() };
        Ok(Self {
            options,
            toolchain,
            launcher,
            cache,
            shards,
            links,
            headers: Mutex::default(),
            cache_grew: false.into(),
        })
    }

    /// The outputs of each step.
    pub fn run(&self, steps: &[Step]) -> Result<Vec<Entry>> {
        let mut entries: Vec<_> = steps.par_iter().map(|step| self.find(step)).collect();
        let missing = entries.iter().positions(Option::is_none).collect_vec();
        let pending = missing.iter().map(|index| &steps[*index]).collect_vec();
        let kernels: usize = pending.iter().map(|step| step.kernels.len()).sum();
        if let Some(step) = pending.iter().find(|step| !step.kernels.is_empty()).filter(|_| self.options.link_only) {
            return Err(shard::missing(step, kernels));
        }

        let workers = jobs::workers(self.options.jobs, pending.iter().map(|step| step.memory));
        let mut bar = ProgressBar::hidden();
        if kernels > 0 {
            let cached = steps.iter().map(|step| step.kernels.len()).sum::<usize>() - kernels;
            let (to_compile, files) = (counted(kernels, "kernel"), counted(pending.len(), "file"));
            eprintln!("Compiling {to_compile} in {files}, {workers} at a time ({cached} cached)");
            let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} kernels, {eta} left")?;
            bar = ProgressBar::new(kernels as u64).with_style(style);
            bar.tick();
        }
        let make = |step: &&Step| self.make(step, &bar).inspect(|_| bar.inc(step.kernels.len() as u64));
        let results = jobs::run(&pending, workers, self.options, make);
        bar.finish_and_clear();

        let (made, failures): (Vec<_>, Vec<_>) = results?.into_iter().partition_result();
        if !failures.is_empty() {
            try_toolchain(&self.toolchain).or_else(|error| if error.is::<Unusable>() { Err(error) } else { Ok(()) })?;
            bail!(failures.iter().map(|failure| format!("{failure:#}")).join("\n\nerror: "));
        }
        for (index, entry) in missing.into_iter().zip(made) {
            entries[index] = Some(entry);
        }
        Ok(entries.into_iter().flatten().collect())
    }

    /// The headers that the steps so far depend on.
    pub fn headers(&self) -> impl Iterator<Item = PathBuf> {
        let headers = self.headers.lock().expect("no reader panics");
        headers.keys().map(|header| self.resolve(header)).sorted()
    }

    pub fn finish(self) -> Result<()> {
        if self.cache_grew.into_inner() { self.cache.trim() } else { Ok(()) }
    }

    fn find(&self, step: &Step) -> Option<Entry> {
        let (key, header_digest) = (step.key(&self.toolchain), |headers: &[&str]| self.header_digest(headers));
        let in_shards = || self.shards.iter().find_map(|store| Entry::find(store, &key, &header_digest));
        self.cache.find(&key, &header_digest).or_else(in_shards)
    }

    fn make(&self, step: &Step, bar: &ProgressBar) -> Result<Entry> {
        self.cache_grew.store(true, Ordering::Relaxed);
        self.cache.find_or_make(&step.key(&self.toolchain), &|headers| self.header_digest(headers), |work, results| {
            for (name, folder) in &self.links {
                symlink(folder, work.join(name))?;
            }
            step.lay_out(work)?;
            let started = SystemTime::now();
            let log = step.run(work, results, &self.toolchain, self.launcher.as_deref())?;
            let warnings = step::diagnostics(&log);
            if !warnings.is_empty() {
                bar.suspend(|| eprintln!("warning: from {}:\n{warnings}", step.title));
            }
            fs_err::write(results.join(LOG), log)?;
            self.headers_read(step, work, started)
        })
    }

    /// The headers that a step read, named through the links so that other folders and machines share the entry.
    fn headers_read(&self, step: &Step, work: &Path, started: SystemTime) -> Result<Vec<String>> {
        if !step.commands.iter().any(|(_, arguments)| arguments.iter().any(|argument| argument == DEPENDENCIES)) {
            return Ok(Vec::new());
        }
        let mut headers = Vec::new();
        for mut header in step::prerequisites(&fs_err::read_to_string(work.join(DEPENDENCIES))?) {
            if step.inputs.iter().any(|(name, _)| *name == header) {
                continue;
            }
            let file = fs_err::canonicalize(work.join(&header))?;
            if let Ok(below) = file.strip_prefix(&self.toolchain.cuda.include_dir) {
                header = format!("cuda/{}", below.display());
            }
            // A digest taken earlier in this run may be of other contents than the compiler has read.
            let now = digest(&file)?;
            let known =
                self.headers.lock().expect("no reader panics").entry(header.clone()).or_insert(now.clone()).clone();
            if known != now || (started..SystemTime::now()).contains(&change_time(&file)?) {
                return Err(anyhow!("{} changed during the build; run it again", file.display()));
            }
            headers.push(header);
        }
        Ok(headers.into_iter().sorted().dedup().collect())
    }

    fn header_digest(&self, headers: &[&str]) -> io::Result<String> {
        let mut known = self.headers.lock().expect("no reader panics");
        for header in headers {
            if !known.contains_key(*header) {
                known.insert((*header).to_owned(), digest(&self.resolve(header))?);
            }
        }
        Ok(digest_of(headers.iter().flat_map(|header| [*header, &known[*header]])))
    }

    fn resolve(&self, header: &str) -> PathBuf {
        let linked = |(name, folder): &(_, PathBuf)| Some(folder.join(Path::new(header).strip_prefix(name).ok()?));
        self.links.iter().find_map(linked).unwrap_or_else(|| header.into())
    }
}

fn change_time(file: &Path) -> io::Result<SystemTime> {
    let file = fs_err::metadata(file)?;
    Ok(SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32))
}
