//! Whole-folder operations that the cache, the fetched tools and the output share.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

pub const LOCK: &str = "lock";
pub const UNWRITABLE_CACHE: &str = "cannot write to the cache; set TILEGEN_CACHE to another folder";

/// The lock file of a folder, which is created if need be. Closing the file releases the lock, as does any death.
pub fn lock_file(folder: &Path) -> io::Result<File> {
    fs_err::create_dir_all(folder)?;
    Ok(fs_err::OpenOptions::new().read(true).write(true).create(true).open(folder.join(LOCK))?.into_file())
}

/// Waits until no other thread or process holds the folder's lock.
pub fn lock(folder: &Path) -> io::Result<File> {
    let file = lock_file(folder)?;
    file.lock()?;
    Ok(file)
}

/// What a folder holds, in order. A missing folder holds nothing.
pub fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut children = fs_err::read_dir(folder)?.map(|child| Ok(child?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}

/// The regular files below a folder. Links are not followed.
pub fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for child in children(folder)? {
        let kind = fs_err::symlink_metadata(&child)?;
        if kind.is_dir() {
            found.extend(files(&child)?);
        } else if kind.is_file() {
            found.push(child);
        }
    }
    Ok(found)
}

/// Removes a folder if it is there.
pub fn remove(folder: &Path) -> io::Result<()> {
    absent_is_fine(fs_err::remove_dir_all(folder)).map(drop)
}

/// `None` in place of the error for a missing file.
pub fn absent_is_fine<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The folders in `folder` that are named by a digest. The user may have pointed tilegen at a folder that holds more.
pub fn keyed_children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_key = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut children = children(folder)?;
    children.retain(|child| child.is_dir() && child.file_name().and_then(|name| name.to_str()).is_some_and(is_key));
    Ok(children)
}
