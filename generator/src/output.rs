//! An output folder that changes only where it must, and only in files that tilegen wrote.
//!
//! `.tilegen/files` records each file's digest and path. A line is added before its file appears, so a run that is
//! killed leaves nothing that the next one does not know of.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{self, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use blake3::Hash;
use fs_err::{self as fs, os::unix::fs::OpenOptionsExt};
use tilegen_manifest::is_inner_path;

use crate::{
    bad_input,
    fingerprint::hash,
    folder::{self, absent_is_fine},
};

const RECORD: &str = ".tilegen/files";
const SCRATCH: &str = ".tilegen/scratch";

/// One run's hold on an output folder. Other runs wait until it is dropped. Threads may share it.
#[derive(Debug)]
pub struct Output {
    root: PathBuf,
    /// What earlier runs may have left at each path.
    earlier: HashMap<String, HashSet<Hash>>,
    current: Mutex<BTreeMap<String, Hash>>,
    record: fs::File,
    temporaries: AtomicUsize,
    _lock: std::fs::File,
}

impl Output {
    pub fn open(root: &Path) -> Result<Self> {
        let lock = folder::lock(&root.join(".tilegen"))?;
        let root = fs::canonicalize(root)?;
        let record = fs::OpenOptions::new().create(true).append(true).open(root.join(RECORD))?;
        let mut earlier: HashMap<_, HashSet<_>> = HashMap::new();
        for line in String::from_utf8_lossy(&fs::read(record.path())?).lines() {
            if let Some((Ok(digest), path)) = line.split_once(' ').map(|(digest, path)| (digest.parse(), path)) {
                earlier.entry(path.to_owned()).or_default().insert(digest);
            }
        }
        folder::remove(&root.join(SCRATCH))?;
        fs::create_dir(root.join(SCRATCH))?;
        Ok(Self { root, earlier, current: Mutex::default(), record, temporaries: AtomicUsize::new(0), _lock: lock })
    }

    /// The folder, as an absolute path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Allows `path` to be replaced even if another program wrote it.
    pub fn take_over(&mut self, path: &str) {
        self.earlier.entry(path.to_owned()).or_default();
    }

    /// What this run has written so far, in order.
    pub fn paths(&self) -> Vec<String> {
        self.current.lock().expect("no writer panics").keys().cloned().collect()
    }

    /// Makes `path`, relative to the folder, hold `contents`.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let contents = contents.as_ref();
        if self.claim(path, blake3::hash(contents))? {
            let temporary = self.temporary();
            fs::write(&temporary, contents)?;
            self.install(&temporary, path)?;
        }
        Ok(())
    }

    /// Like [`Self::write`], for another file. The copy is executable if that is, under the present umask.
    pub fn copy(&self, path: &str, source: &Path) -> Result<()> {
        if self.claim(path, hash(source)?)? {
            let temporary = self.temporary();
            let mode = if fs::metadata(source)?.mode() & 0o100 == 0 { 0o666 } else { 0o777 };
            let mut copy = fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(&temporary)?;
            io::copy(fs::File::open(source)?.file_mut(), copy.file_mut())?;
            self.install(&temporary, path)?;
        }
        Ok(())
    }

    /// Like [`Self::write`], for contents too large to hold in memory.
    pub fn stream(&self, path: &str, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let temporary = self.temporary();
        let mut writer = BufWriter::new(fs::File::create(&temporary)?);
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        if self.claim(path, hash(&temporary)?)? {
            self.install(&temporary, path)?;
        }
        Ok(())
    }

    /// Removes the files of earlier runs that this run did not write, unless someone has changed them since.
    pub fn finish(self) -> Result<()> {
        let current = self.current.lock().expect("no writer panics");
        for (path, digests) in self.earlier.iter().filter(|(path, _)| !current.contains_key(*path)) {
            let file = self.root.join(path);
            let inside = is_plain(path) && file.canonicalize().is_ok_and(|real| real == file);
            if inside && hash(&file).is_ok_and(|digest| digests.contains(&digest)) {
                fs::remove_file(&file)?;
                let folders = file.ancestors().skip(1).take_while(|folder| *folder != self.root);
                folders.take_while(|folder| std::fs::remove_dir(folder).is_ok()).for_each(drop);
            }
        }
        let record: String = current.iter().map(|(path, digest)| record_line(path, *digest)).collect();
        if fs::read(self.record.path())? != record.as_bytes() {
            let temporary = self.temporary();
            fs::write(&temporary, record)?;
            self.install(&temporary, RECORD)?;
        }
        Ok(())
    }

    /// Records `path` as ours, and tells whether it has to be written.
    fn claim(&self, path: &str, digest: Hash) -> Result<bool> {
        ensure!(is_plain(path), "`{path}` is not a path inside the output folder");
        let file = self.root.join(path);
        let found = absent_is_fine(hash(&file))?;
        let earlier = self.earlier.get(path);
        let again = self.current.lock().expect("no writer panics").insert(path.to_owned(), digest).is_some();
        if found.is_some_and(|found| found != digest) && earlier.is_none() && !again {
            return Err(bad_input!(
                "{} is in the way, and tilegen did not write it; move it, or choose another --out",
                file.display()
            ));
        }
        if earlier.is_none_or(|digests| !digests.contains(&digest)) {
            (&self.record).write_all(record_line(path, digest).as_bytes())?;
        }
        Ok(found != Some(digest))
    }

    fn temporary(&self) -> PathBuf {
        self.root.join(SCRATCH).join(self.temporaries.fetch_add(1, Ordering::Relaxed).to_string())
    }

    fn install(&self, temporary: &Path, path: &str) -> Result<()> {
        let file = self.root.join(path);
        if absent_is_fine(fs::rename(temporary, &file))?.is_none() {
            fs::create_dir_all(file.parent().expect("it is below the root"))?;
            fs::rename(temporary, &file)?;
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // The next run clears whatever this cannot.
        let _ = fs::remove_dir_all(self.root.join(SCRATCH));
    }
}

/// The line break comes first, so that a line cut short by a full disk does not swallow the next.
fn record_line(path: &str, digest: Hash) -> String {
    format!("\n{digest} {path}")
}

fn is_plain(path: &str) -> bool {
    is_inner_path(path) && !path.starts_with(".tilegen")
}
