//! An output folder that changes only where it must, and only in files that hold what tilegen wrote.
//!
//! `.tilegen/files` records each file's digest and path. A line is added before its file appears, so a run that is
//! killed leaves nothing that the next one does not know of.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{self, BufWriter, ErrorKind, Write},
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
/// Where files wait for the commit, laid out as in the folder itself.
const STAGE: &str = ".tilegen/scratch/stage";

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
        fs::create_dir_all(root.join(STAGE))?;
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
        self.put(path, blake3::hash(contents), |temporary| fs::write(temporary, contents))
    }

    /// Like [`Self::write`], for another file. The copy is executable if that is, and has this process's umask.
    pub fn copy(&self, path: &str, source: &Path) -> Result<()> {
        self.put(path, hash(source)?, |temporary| {
            let mode = if fs::metadata(source)?.mode() & 0o100 != 0 { 0o777 } else { 0o666 };
            let mut copy =
                std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(temporary)?;
            io::copy(&mut fs::File::open(source)?.into_file(), &mut copy).map(drop)
        })
    }

    /// Like [`Self::write`], for contents too large to hold in memory.
    pub fn stream(&self, path: &str, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let draft = self.temporary();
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
        self.admit()?;
        if !std::mem::replace(&mut self.is_committed, true) {
            install(&self.root.join(STAGE), &self.root)?;
        }
        Ok(())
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
            let temporary = self.temporary();
            fs::write(&temporary, record)?;
            fs::rename(temporary, self.record.path())?;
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

    fn put(&self, path: &str, digest: Hash, fill: impl Fn(&Path) -> io::Result<()>) -> Result<()> {
        let needs_writing = self.needs_writing(path, Some(digest))?;
        let mut run = self.run();
        run.files.insert(path.to_owned(), digest);
        if !self.was_written(path, digest) {
            run.unrecorded += &record_line(path, digest);
        }
        drop(run);
        if self.is_committed {
            self.admit()?;
        }
        match (needs_writing, self.is_committed) {
            (false, _) => Ok(()),
            (true, false) => Ok(making_folders(&self.root.join(STAGE).join(path), fill)?),
            (true, true) => {
                let temporary = self.temporary();
                fill(&temporary)?;
                Ok(making_folders(&self.root.join(path), |file| install(&temporary, file))?)
            }
        }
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

    /// Refuses to go on if anything is in the way, and else records the files that are about to appear.
    fn admit(&self) -> Result<()> {
        let mut run = self.run();
        if !run.in_the_way.is_empty() {
            return Err(bad_input!(
                "what is in the way in {} is not what tilegen wrote there: {}\n  \
                 help: move or delete it, or choose another --out",
                self.root.display(),
                some_of(run.in_the_way.iter().sorted())
            ));
        }
        Ok((&self.record).write_all(std::mem::take(&mut run.unrecorded).as_bytes())?)
    }

    /// Whether a recorded path leads through no link but one of our own folders. The record may have been tampered with.
    fn is_inside(&self, path: &str) -> bool {
        let own = GENERATED.iter().chain(&COMPILED).find(|folder| path.starts_with(*folder)).unwrap_or(&"");
        let real = |path: &str| self.root.join(path).canonicalize().ok();
        is_plain(path) && real(own).is_some_and(|folder| real(path) == Some(folder.join(&path[own.len()..])))
    }

    fn temporary(&self) -> PathBuf {
        self.root.join(SCRATCH).join(self.temporaries.fetch_add(1, Ordering::Relaxed).to_string())
    }
}

/// Moves a file, or merges a folder, into place. A new folder takes one rename, however many files it holds.
fn install(from: &Path, to: &Path) -> io::Result<()> {
    let merge = || {
        let install_child = |child: &PathBuf| install(child, &to.join(child.file_name().unwrap_or_default()));
        folder::children(from)?.iter().try_for_each(install_child)
    };
    if to.is_dir() {
        return merge();
    }
    match fs::rename(from, to) {
        // A folder above is a link to another file system.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => match from.is_dir() {
            true => fs::create_dir(to).and_then(|()| merge()),
            false => {
                let beside = to.with_file_name(".tilegen-draft");
                fs::copy(from, &beside).and_then(|_| fs::rename(&beside, to))
            }
        },
        moved => moved,
    }
}

fn making_folders(file: &Path, create: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    if folder::absent_is_fine(create(file))?.is_none() {
        fs::create_dir_all(file.parent().expect("it is below the root"))?;
        create(file)?;
    }
    Ok(())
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
