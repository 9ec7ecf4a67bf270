//! Folders in the cache for a library that one run needs and nobody keeps.
//!
//! Each has a lock, so what a killed run left is told from what a running one uses, and goes when it is next taken.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use itertools::Either;
use tempfile::TempDir;

use crate::folder;

const SCRATCH: &str = "scratch";

/// The path of a folder that does not exist yet, and is removed when this is dropped.
#[derive(Debug)]
pub struct Scratch {
    pub path: PathBuf,
    _hold: Either<File, TempDir>,
}

impl Scratch {
    pub fn new(cache: &Path) -> Result<Self> {
        let mut places = (0u128..).map(|index| cache.join(SCRATCH).join(format!("{index:032x}")));
        let first_free = places.find_map(|place| Self::take(&place).transpose());
        first_free.expect("the places never run out").or_else(|_| {
            // The cache is read-only.
            let outside = TempDir::new()?;
            Ok(Self { path: outside.path().join("files"), _hold: Either::Right(outside) })
        })
    }

    /// Removes what killed runs have left.
    pub(super) fn sweep(cache: &Path) -> io::Result<()> {
        folder::keyed_children(&cache.join(SCRATCH))?.iter().try_for_each(|place| Self::take(place).map(drop))
    }

    /// `None` if another run has it.
    fn take(place: &Path) -> io::Result<Option<Self>> {
        let lock = folder::lock_file(place)?;
        match lock.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let path = place.join("files");
        folder::remove(&path)?;
        Ok(Some(Self { path, _hold: Either::Left(lock) }))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The next run to take it clears whatever this cannot.
        let _ = folder::remove(&self.path);
    }
}
