//! Content digests of files, and a cheap way to tell that they still hold.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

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
    fn holds(&mut self, root: &Path) -> bool {
        let file = root.join(&self.path);
        let Ok(now) = stamp(&file) else { return false };
        std::mem::replace(&mut self.stamp, now) == now || digest(&file).is_ok_and(|now| now == self.digest)
    }
}

/// What was stored in `memo`, if all its fingerprints hold. Files that were only touched, as by copying them, are noted
/// anew, so that they are not read on every run.
pub fn recall<T: Serialize + DeserializeOwned>(
    memo: &Path,
    root: &Path,
    fingerprints: impl Fn(&mut T) -> &mut Vec<Fingerprint>,
) -> Option<T> {
    let mut known = serde_json::from_slice(&fs_err::read(memo).ok()?).ok()?;
    let files = fingerprints(&mut known);
    if !files.iter().all(|file| stamp(&root.join(&file.path)).is_ok_and(|now| now == file.stamp)) {
        files.par_iter_mut().all(|file| file.holds(root)).then_some(())?;
        // The cache may be read-only.
        store(memo, &known).ok();
    }
    Some(known)
}

/// Replaces `memo` in one step, as other runs may be reading it.
pub fn store(memo: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = memo.parent().expect("a file is in a folder");
    fs_err::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    Ok(draft.persist(memo).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_touched_file_is_noted_anew_and_a_changed_one_is_not() {
        let root = tempfile::tempdir().unwrap();
        let [file, copy, memo] = ["file", "copy", "memo"].map(|name| root.path().join(name));
        fs_err::write(&file, "same").unwrap();
        store(&memo, &[Fingerprint::of(root.path(), &file).unwrap()]).unwrap();
        for (contents, holds) in [("same", true), ("else", false)] {
            fs_err::write(&copy, contents).and_then(|()| fs_err::rename(&copy, &file)).unwrap();
            assert_eq!(recall(&memo, root.path(), |files| files).is_some(), holds);
            let stored: [Fingerprint; 1] = serde_json::from_slice(&fs_err::read(&memo).unwrap()).unwrap();
            assert_eq!(stored[0].stamp == stamp(&file).unwrap(), holds);
        }
    }
}
