//! An output folder that changes only where it must, and only in files that hold what tilegen wrote.
//!
//! `.tilegen/files` records each file's digest and path. A line is added before its file appears, so a run that is
//! killed leaves nothing that the next one does not know of.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{BufWriter, ErrorKind, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use blake3::Hash;
use fs_err as fs;
use itertools::Itertools;
use tilegen_manifest::is_inner_path;

use crate::{bad_input, fingerprint::hash, folder, input::some_of};

const STATE: &str = ".tilegen";
const RECORD: &str = ".tilegen/files";
const SCRATCH: &str = ".tilegen/scratch";

/// The folders that `generate` fills, and those that `build` adds. Users may make any of them a link.
const GENERATED: [&str; 4] = ["src/", "include/", "package/", "python/"];
pub(crate) const COMPILED: [&str; 3] = ["lib/", "ptx/", "cubin/"];

/// One run's hold on an output folder. Other runs wait until it is dropped. Threads may share it.
///
/// Writes are held back until [`Self::commit`] or [`Self::finish`], so a run that is refused changes nothing.
#[derive(Debug)]
pub struct Output {
    root: PathBuf,
    /// What earlier runs may have left at each path: one digest, unless a run was killed.
    earlier: HashMap<String, Vec<Hash>>,
    taken_over: HashSet<String>,
    run: Mutex<Run>,
    is_committed: bool,
    record: fs::File,
    temporaries: AtomicUsize,
    _lock: std::fs::File,
}

#[derive(Debug, Default)]
struct Run {
    files: BTreeMap<String, Hash>,
    /// The lines that the record lacks.
    unrecorded: String,
    /// The number of a temporary file, and the path that it waits to take.
    waiting: Vec<(usize, String)>,
    /// For each folder that is written to and does not exist yet, the temporary folder that waits to take its path.
    new_folders: BTreeMap<String, Option<usize>>,
    in_the_way: Vec<String>,
}

impl Output {
    pub fn open(root: &Path) -> Result<Self> {
        let lock = loop {
            // The run before may have removed the lock that this one waited for.
            let lock = folder::lock(&root.join(STATE))?;
            if lock.metadata()?.nlink() > 0 {
                break lock;
            }
        };
        let root = fs::canonicalize(root)?;
        let record = fs::OpenOptions::new().create(true).append(true).open(root.join(RECORD))?;
        let mut earlier: HashMap<_, Vec<_>> = HashMap::new();
        for line in String::from_utf8_lossy(&fs::read(record.path())?).lines() {
            if let Some((Ok(digest), path)) = line.split_once(' ').map(|(digest, path)| (digest.parse(), path)) {
                earlier.entry(path.to_owned()).or_insert_with(|| Vec::with_capacity(1)).push(digest);
            }
        }
        folder::remove(&root.join(SCRATCH))?;
        fs::create_dir(root.join(SCRATCH))?;
        let (taken_over, run, temporaries) = Default::default();
        Ok(Self { root, earlier, taken_over, run, is_committed: false, record, temporaries, _lock: lock })
    }

    /// The folder, as an absolute path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Allows `path` to be replaced even if another program wrote it.
    pub fn take_over(&mut self, path: &str) {
        self.taken_over.insert(path.to_owned());
    }

    /// What this run has written so far, in order.
    pub fn paths(&self) -> Vec<String> {
        self.run().files.keys().cloned().collect()
    }

    /// Makes `path`, relative to the folder, hold `contents`.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let contents = contents.as_ref();
        let digest = blake3::hash(contents);
        let Some(draft) = self.place_in_new_folder(path)? else {
            return self.put(path, digest, |temporary| fs::write(temporary, contents));
        };
        fs::write(draft, contents)?;
        self.note(path, digest, None)
    }

    /// Like [`Self::write`], for another file. The copy is executable if that is, and has this process's umask.
    pub fn copy(&self, path: &str, source: &Path) -> Result<()> {
        self.put(path, hash(source)?, |temporary| {
            let mode = if fs::metadata(source)?.mode() & 0o100 != 0 { 0o777 } else { 0o666 };
            let mut copy = std::fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(temporary)?;
            std::io::copy(&mut fs::File::open(source)?.into_file(), &mut copy).map(drop)
        })
    }

    /// Like [`Self::write`], for contents too large to hold in memory.
    pub fn stream(&self, path: &str, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let draft = self.temporary(self.next_temporary());
        let mut writer = BufWriter::new(fs::File::create(&draft)?);
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        self.put(path, hash(&draft)?, |temporary| fs::rename(&draft, temporary))
    }

    /// Announces a path that is written after [`Self::commit`], so that a file in its way stops the run in time.
    pub fn reserve(&self, path: &str) -> Result<()> {
        self.needs_writing(path, None).map(drop)
    }

    /// Puts the files in place, unless one of the user's is in the way of any. Later writes take effect at once.
    pub fn commit(&mut self) -> Result<()> {
        self.is_committed = true;
        self.flush()
    }

    /// Commits, and removes the files of earlier runs that this run did not write, unless someone has changed them.
    pub fn finish(mut self) -> Result<()> {
        self.commit()?;
        let run = self.run();
        for (path, digests) in self.earlier.iter().filter(|(path, _)| !run.files.contains_key(*path)) {
            let file = self.root.join(path);
            if self.is_inside(path) && hash(&file).is_ok_and(|digest| digests.contains(&digest)) {
                fs::remove_file(&file)?;
                let folders = file.ancestors().skip(1).take_while(|folder| *folder != self.root);
                folders.take_while(|folder| std::fs::remove_dir(folder).is_ok()).for_each(drop);
            }
        }
        let record: String = run.files.iter().map(|(path, digest)| record_line(path, *digest)).collect();
        if hash(self.record.path())? != blake3::hash(record.as_bytes()) {
            let number = self.next_temporary();
            fs::write(self.temporary(number), record)?;
            self.install(&self.temporary(number), RECORD)?;
        }
        Ok(())
    }

    pub(crate) fn has_compiled_files(&self) -> bool {
        self.earlier.keys().any(|path| is_compiled(path) && self.root.join(path).exists())
    }

    /// Whether the sources written so far are exactly those of an earlier build, which is still there whole.
    pub(crate) fn is_as_built(&self) -> bool {
        let run = self.run();
        let holds = |path: &String| match is_compiled(path) {
            true => self.root.join(path).exists(),
            false => path == "manifest.json" || run.files.contains_key(path),
        };
        run.unrecorded.is_empty() && self.earlier.iter().all(|(path, digests)| digests.len() == 1 && holds(path))
    }

    pub(crate) fn keep_compiled_files(&self) {
        let compiled = self.earlier.iter().filter(|(path, _)| is_compiled(path));
        self.run().files.extend(compiled.map(|(path, digests)| (path.clone(), digests[0])));
    }

    fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock().expect("no writer panics")
    }

    fn put(&self, path: &str, digest: Hash, fill: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
        let number = self.needs_writing(path, Some(digest))?.then(|| self.next_temporary());
        number.map_or(Ok(()), |number| fill(&self.temporary(number)))?;
        self.note(path, digest, number)
    }

    /// Nothing can be in the way in a new folder, so it is filled aside and moved whole. With many thousands of files,
    /// that halves the file system's work.
    fn place_in_new_folder(&self, path: &str) -> Result<Option<PathBuf>> {
        let Some((folder, name)) = path.rsplit_once('/').filter(|_| !self.is_committed && is_plain(path)) else {
            return Ok(None);
        };
        let mut run = self.run();
        if !run.new_folders.contains_key(folder) {
            let is_new =
                self.root.join(folder).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            let number = is_new.then(|| self.next_temporary());
            number.map_or(Ok(()), |number| fs::create_dir(self.temporary(number)))?;
            run.new_folders.insert(folder.to_owned(), number);
        }
        Ok(run.new_folders[folder].map(|number| self.temporary(number).join(name)))
    }

    /// `number` is that of the temporary file that waits to take `path`, if there is one.
    fn note(&self, path: &str, digest: Hash, number: Option<usize>) -> Result<()> {
        let mut run = self.run();
        run.files.insert(path.to_owned(), digest);
        run.waiting.extend(number.map(|number| (number, path.to_owned())));
        if !self.was_written(path, digest) {
            run.unrecorded += &record_line(path, digest);
        }
        drop(run);
        if self.is_committed { self.flush() } else { Ok(()) }
    }

    /// Whether `path` does not hold `digest` yet. Notes it if what it holds is the user's.
    fn needs_writing(&self, path: &str, digest: Option<Hash>) -> Result<bool> {
        ensure!(is_plain(path), "`{path}` is not a path inside the output folder");
        let is_ours = match hash(&self.root.join(path)) {
            Ok(found) if Some(found) == digest => return Ok(false),
            Ok(found) => self.was_written(path, found) || self.run().files.get(path) == Some(&found),
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(error) if matches!(error.kind(), ErrorKind::IsADirectory | ErrorKind::NotADirectory) => false,
            Err(error) => return Err(error.into()),
        };
        if !is_ours && !self.taken_over.contains(path) {
            self.run().in_the_way.push(path.to_owned());
        }
        Ok(true)
    }

    fn was_written(&self, path: &str, digest: Hash) -> bool {
        self.earlier.get(path).is_some_and(|digests| digests.contains(&digest))
    }

    fn flush(&self) -> Result<()> {
        let mut run = self.run();
        if !run.in_the_way.is_empty() {
            return Err(bad_input!(
                "what is in the way in {} is not what tilegen wrote there: {}\n  \
                 help: move or delete it, or choose another --out",
                self.root.display(),
                some_of(run.in_the_way.iter().sorted())
            ));
        }
        (&self.record).write_all(std::mem::take(&mut run.unrecorded).as_bytes())?;
        // In order, so a folder comes before those inside it.
        for (folder, number) in std::mem::take(&mut run.new_folders) {
            number.map_or(Ok(()), |number| self.install(&self.temporary(number), &folder))?;
        }
        std::mem::take(&mut run.waiting)
            .into_iter()
            .try_for_each(|(number, path)| self.install(&self.temporary(number), &path))
    }

    /// Whether a recorded path leads through no link but one of our own folders. The record may have been tampered with.
    fn is_inside(&self, path: &str) -> bool {
        let own = GENERATED.iter().chain(&COMPILED).find(|folder| path.starts_with(*folder)).unwrap_or(&"");
        let real = |path: &str| self.root.join(path).canonicalize().ok();
        is_plain(path) && real(own).is_some_and(|folder| real(path) == Some(folder.join(&path[own.len()..])))
    }

    fn next_temporary(&self) -> usize {
        self.temporaries.fetch_add(1, Ordering::Relaxed)
    }

    fn temporary(&self, number: usize) -> PathBuf {
        self.root.join(SCRATCH).join(number.to_string())
    }

    fn install(&self, temporary: &Path, path: &str) -> Result<()> {
        let file = self.root.join(path);
        let moved = fs::rename(temporary, &file).or_else(|_| {
            fs::create_dir_all(file.parent().expect("it is below the root"))?;
            fs::rename(temporary, &file)
        });
        match moved {
            // A folder is a link to another file system.
            Err(error) if error.kind() == ErrorKind::CrossesDevices && temporary.is_dir() => fs::read_dir(temporary)?
                .try_for_each(|entry| {
                    let entry = entry?;
                    self.install(&entry.path(), &format!("{path}/{}", entry.file_name().display()))
                }),
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let beside = file.with_file_name(".tilegen-draft");
                Ok(fs::copy(temporary, &beside).and_then(|_| fs::rename(&beside, &file))?)
            }
            moved => Ok(moved?),
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let has_record = self.root.join(RECORD).metadata().is_ok_and(|record| record.len() > 0);
        // The next run clears whatever this cannot.
        let _ = fs::remove_dir_all(self.root.join(if has_record { SCRATCH } else { STATE }));
    }
}

/// The line break comes first, so that a line cut short by a full disk does not swallow the next.
fn record_line(path: &str, digest: Hash) -> String {
    format!("\n{digest} {path}")
}

fn is_plain(path: &str) -> bool {
    is_inner_path(path) && !path.starts_with(STATE)
}

fn is_compiled(path: &str) -> bool {
    COMPILED.iter().any(|folder| path.starts_with(folder))
}
