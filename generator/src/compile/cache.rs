//! The store of compiled files, which any number of runs share.
//!
//! An entry is the folder `objects/KEY/HEADERS-FILES`. `KEY` is the step's, `HEADERS` is a digest of the headers that
//! it read and `FILES` one of the folder's contents, so an entry that is cut short or altered is never found. Runs
//! hold a shared lock on the cache, and entries are removed only under an exclusive one.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{Scratch, step::Input};
use crate::{
    bad_input,
    fingerprint::{digest, digest_of},
    folder,
};

const OBJECTS: &str = "objects";
const WORK: &str = "work";
/// In an entry, the headers' paths, one a line.
const HEADERS: &str = "headers";
const DEFAULT_LIMIT: u64 = 10 << 30;

/// The outputs of one step.
#[derive(Debug)]
pub(super) struct Entry {
    pub folder: PathBuf,
    digests: BTreeMap<String, String>,
}

/// Gives one digest for the present contents of the headers that it is given.
pub(super) type HeaderDigest<'a> = &'a dyn Fn(&[&str]) -> io::Result<String>;

impl Entry {
    /// The entry in `store` whose headers are as they were.
    pub fn find(store: &Path, key: &str, header_digest: HeaderDigest) -> Option<Self> {
        folder::children(&store.join(key)).ok()?.into_iter().find_map(|folder| {
            let (headers, files) = folder.file_name()?.to_str()?.split_once('-')?;
            let list = fs_err::read_to_string(folder.join(HEADERS)).ok()?;
            (header_digest(&list.lines().collect_vec()).ok()? == headers).then_some(())?;
            Self::read(&folder).ok().filter(|entry| entry.digest() == files)
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// One of its files, for a later step.
    pub fn input(&self, name: &str) -> Input {
        Input::File { path: self.path(name), digest: self.digests[name].clone() }
    }

    fn read(folder: &Path) -> io::Result<Self> {
        let named = |file: PathBuf| Ok((file.file_name().unwrap_or_default().display().to_string(), digest(&file)?));
        let digests = folder::children(folder)?.into_iter().map(named).collect::<io::Result<_>>()?;
        Ok(Self { folder: folder.to_owned(), digests })
    }

    fn digest(&self) -> String {
        digest_of(self.digests.iter().flat_map(|(name, digest)| [name, digest]))
    }
}

/// One run's hold on the cache.
#[derive(Debug)]
pub struct Cache {
    root: PathBuf,
    limit: u64,
    lock: File,
}

impl Cache {
    pub fn open(root: &Path) -> Result<Self> {
        let limit = limit()?;
        // A cache that this user can only read still serves what it holds, and its owner may be cleaning it.
        let lock = folder::lock_file(root).or_else(|_| File::open(root.join(folder::LOCK)));
        let lock = lock.context(folder::UNWRITABLE_CACHE)?;
        lock.lock_shared()?;
        Ok(Self { root: root.to_owned(), limit, lock })
    }

    /// The bytes that compiled files take.
    pub fn size(root: &Path) -> io::Result<u64> {
        size_of_folder(&root.join(OBJECTS))
    }

    /// Waits for running builds, then removes all compiled files, and the fetched tools too if asked.
    pub fn clean(self, tools: bool) -> Result<()> {
        self.lock.unlock()?;
        self.lock.lock()?;
        self.evict(0)?;
        if tools {
            crate::toolchain::remove_fetched(&self.root)?;
        }
        Ok(())
    }

    /// Removes the entries that were used longest ago until the rest fit the limit, unless another run is using them.
    pub(super) fn trim(self) -> Result<()> {
        self.lock.unlock()?;
        if self.lock.try_lock().is_ok() { self.evict(self.limit) } else { Ok(()) }
    }

    pub(super) fn find(&self, key: &str, header_digest: HeaderDigest) -> Option<Entry> {
        let entry = Entry::find(&self.root.join(OBJECTS), key, header_digest)?;
        let folder = File::open(&entry.folder).ok()?;
        // The time of last use is kept to the hour, so that a repeated build writes nothing.
        if folder.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > Duration::from_secs(3600)) {
            folder.set_modified(SystemTime::now()).ok();
        }
        Some(entry)
    }

    /// Finds an entry, or has `make` fill one. `make` gets a folder to work in and one for its results, and returns
    /// the headers that it read. Another run that wants the same key waits, and then finds the entry.
    pub(super) fn find_or_make(
        &self,
        key: &str,
        header_digest: HeaderDigest,
        make: impl FnOnce(&Path, &Path) -> Result<Vec<String>>,
    ) -> Result<Entry> {
        let home = self.root.join(OBJECTS).join(key);
        let _lock = folder::lock(&home).context(folder::UNWRITABLE_CACHE)?;
        if let Some(entry) = self.find(key, header_digest) {
            return Ok(entry);
        }
        // nvcc's output and sccache's keys depend on the folder's path, so it is the same each time.
        let work = self.root.join(WORK).join(key);
        let results = work.join("results");
        discard(&work)?;
        fs_err::create_dir_all(&results)?;
        let stored = make(&work, &results).and_then(|headers| {
            fs_err::write(results.join(HEADERS), headers.join("\n"))?;
            let entry = Entry::read(&results)?;
            let headers = header_digest(&headers.iter().map(String::as_str).collect_vec())?;
            let folder = home.join(format!("{headers}-{}", entry.digest()));
            folder::remove(&folder)?;
            fs_err::rename(&results, &folder)?;
            Ok(Entry { folder, ..entry })
        });
        folder::remove(&work).ok();
        stored
    }

    fn evict(&self, limit: u64) -> Result<()> {
        let keys = folder::keyed_children(&self.root.join(OBJECTS))?;
        let mut entries = Vec::new();
        for key in &keys {
            for entry in folder::children(key)?.into_iter().filter(|entry| entry.is_dir()) {
                entries.push((fs_err::metadata(&entry)?.modified()?, size_of_folder(&entry)?, entry));
            }
        }
        let mut kept = 0;
        for (_, size, entry) in entries.into_iter().sorted().rev() {
            kept += size;
            if kept > limit {
                folder::remove(&entry)?;
            }
        }
        for key in &keys {
            if !folder::children(key)?.iter().any(|entry| entry.is_dir()) {
                folder::remove(key)?;
            }
        }
        for work in folder::keyed_children(&self.root.join(WORK))? {
            // A killed run's compiler may still be writing there.
            folder::remove(&work).ok();
        }
        Ok(Scratch::sweep(&self.root)?)
    }
}

/// Frees the path of a work folder. A killed run's compiler may be filling it faster than it can be emptied, so it is
/// renamed first, which takes that compiler along. What is left of it goes at the next eviction.
fn discard(work: &Path) -> io::Result<()> {
    let aside = work.with_file_name(digest_of([&format!("{work:?} {:?}", SystemTime::now())]));
    folder::absent_is_fine(fs_err::rename(work, &aside))?;
    folder::remove(&aside).ok();
    Ok(())
}

fn size_of_folder(folder: &Path) -> io::Result<u64> {
    folder::files(folder)?.iter().map(|file| Ok(fs_err::metadata(file)?.len())).sum()
}

/// The most bytes of compiled files to keep, from `TILEGEN_CACHE_LIMIT`.
pub fn limit() -> Result<u64> {
    let text = env::var("TILEGEN_CACHE_LIMIT").unwrap_or_default();
    if text.is_empty() {
        return Ok(DEFAULT_LIMIT);
    }
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|_| bad_input!("TILEGEN_CACHE_LIMIT: `{text}` is not a size such as 500M or 20G"))
}
