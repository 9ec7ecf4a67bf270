//! The tuning file: JSON with one entry for each GPU and problem.

use std::{
    collections::HashSet,
    io::Write,
    path::{self, Path},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use fs_err as fs;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use tilegen_manifest::{Arch, Backend, Choice, Kernel, is_identifier};
use tilegen_templates::{INCLUDE, files_below};

use super::problems;
use crate::{bad_input, folder::absent_is_fine, input};

/// Goes up only when a field changes its meaning or goes away.
const VERSION: u32 = 1;

/// The winner for one problem on one model of GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The problem's name, for people.
    pub name: String,
    #[serde(flatten)]
    pub choice: Choice,
    /// What the kernel was compiled for.
    pub target: Arch,
    /// The [`fingerprint`] of the kernel that was timed.
    pub fingerprint: String,
    pub microseconds: f64,
    /// Fields of later releases, which a merge keeps.
    #[serde(flatten)]
    pub more: serde_json::Map<String, serde_json::Value>,
}

/// Changes whenever the kernel's definition or its backend's headers do, and so its speed or results could.
pub fn fingerprint(kernel: &Kernel) -> String {
    static HEADERS: LazyLock<Vec<blake3::Hasher>> = LazyLock::new(|| {
        let headers = |backend| {
            let folder = format!("tilegen/{backend}/");
            let mut hasher = blake3::Hasher::new();
            for (path, text) in files_below(&INCLUDE).into_iter().filter(|(path, _)| path.starts_with(&folder)).sorted()
            {
                hasher.update(path.as_bytes()).update(text.as_bytes());
            }
            hasher
        };
        Backend::VARIANTS.iter().map(headers).collect()
    });
    let (source, symbol) = Default::default();
    let definition = Kernel { architectures: Vec::new(), builds: Vec::new(), source, symbol, ..kernel.clone() };
    let json = serde_json::to_vec(&definition).expect("a kernel is plain data");
    HEADERS[kernel.backend() as usize].clone().update(&json).finalize().to_hex()[..16].to_owned()
}

/// The architectures that a file's winners were compiled for.
pub fn targets(path: &Path) -> Result<Vec<Arch>> {
    Ok(read(path)?.iter().map(|entry| entry.target).unique().collect())
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    parse(&input::read_text(path)?).with_context(|| path.display().to_string())
}

/// As [`read`], but a file that is missing or empty has no entries.
pub fn read_if_any(path: &Path) -> Result<Vec<Entry>> {
    if path.metadata().is_ok_and(|file| file.len() > 0) { read(path) } else { Ok(Vec::new()) }
}

fn parse(text: &str) -> Result<Vec<Entry>> {
    #[derive(Deserialize)]
    struct Version {
        tuning_version: u32,
    }
    #[derive(Deserialize)]
    struct Contents {
        entries: Vec<Entry>,
    }
    let malformed = |error| bad_input!("not a tuning file: {error}; `tilegen tune` writes one");
    let Version { tuning_version } = serde_json::from_str(text).map_err(malformed)?;
    if tuning_version > VERSION {
        return Err(bad_input!(
            "`tuning_version` is {tuning_version}, and this release reads up to {VERSION}; update tilegen"
        ));
    }
    let Contents { entries } = serde_json::from_str(text).map_err(malformed)?;
    let mut keys = HashSet::new();
    for (Entry { name, choice, .. }, number) in entries.iter().zip(1..) {
        let checked = if !is_identifier(&choice.kernel) {
            Err(bad_input!("`{}` is not a kernel's name", choice.kernel))
        } else if !keys.insert((&choice.gpu, choice.problem)) {
            Err(bad_input!("an earlier entry has the same GPU and problem; remove one"))
        } else if choice.gpu.architecture.max(choice.gpu.multiprocessors) > 100_000 {
            Err(bad_input!("no GPU has such an `architecture` or so many `multiprocessors`"))
        } else {
            problems::check(&choice.problem)
        };
        checked.with_context(|| format!("entry {number} (`{name}`)"))?;
    }
    Ok(entries)
}

/// Adds `entry` to the file, in place of any for the same GPU and problem. Other runs may be doing the same, and a run
/// that is killed leaves the file either as it was or complete.
pub fn merge(path: &Path, entry: Entry) -> Result<()> {
    let path = path.canonicalize().or_else(|_| path::absolute(path))?;
    let folder = path.parent().context("the tuning file cannot be the root folder")?;
    fs::create_dir_all(folder)?;
    // The file itself is replaced, so it cannot hold the lock.
    let lock = fs::File::open(folder)?;
    lock.file().lock()?;

    let mut entries = read_if_any(&path)?;
    let same = |old: &&mut Entry| old.choice.gpu == entry.choice.gpu && old.choice.problem == entry.choice.problem;
    match entries.iter_mut().find(same) {
        Some(old) => *old = entry,
        None => entries.push(entry),
    }
    let lines: Vec<String> = entries.iter().map(serde_json::to_string).try_collect()?;
    let text = format!("{{\"tuning_version\":{VERSION},\"entries\":[\n{}\n]}}\n", lines.join(",\n"));
    if text.len() as u64 > input::MAX_TEXT_BYTES {
        return Err(bad_input!("{} is full; give --tuning another file", path.display()));
    }
    replace(&path, &text)
}

/// The draft always has the same name, so that one which a killed run left is gone after the next.
fn replace(path: &Path, text: &str) -> Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    let draft = path.with_file_name(format!(".{name}.tilegen-draft"));
    absent_is_fine(fs::remove_file(&draft))?;
    let mut file = fs::File::create_new(&draft)?;
    let written = (|| {
        path.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    })();
    Ok(written.inspect_err(|_| drop(fs::remove_file(&draft)))?)
}
