//! Content digests of files, and a cheap way to tell that they still hold.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// The digest of a file's contents.
pub fn hash(path: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize())
}

/// The same as text.
pub fn digest(path: &Path) -> io::Result<String> {
    Ok(hash(path)?.to_string())
}

/// The digest of a sequence of values.
pub fn digest_of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// A file as it once was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    path: PathBuf,
    pub digest: String,
    stamp: Stamp,
}

/// Size, inode and change time. Unlike the modification time, no program can set the change time back.
type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> io::Result<Stamp> {
    fs_err::metadata(path).map(|file| (file.size(), file.ino(), file.ctime(), file.ctime_nsec()))
}

impl Fingerprint {
    /// The fingerprint of `file`, which lies below `root`.
    pub fn of(root: &Path, file: &Path) -> io::Result<Self> {
        let path = file.strip_prefix(root).map_err(io::Error::other)?.to_owned();
        Ok(Self { stamp: stamp(file)?, digest: digest(file)?, path })
    }

    /// Whether the same place below `root` has the same contents now. The file is read only if it was touched.
    pub fn holds(&self, root: &Path) -> bool {
        let file = root.join(&self.path);
        stamp(&file).is_ok_and(|now| now == self.stamp) || digest(&file).is_ok_and(|now| now == self.digest)
    }
}
