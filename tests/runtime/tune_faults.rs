//! `tune` when it is killed or the disk is full.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use tilegen_generator::{toolchain::Toolchain, tuning};

use crate::{
    exits,
    mock::{LAYERS, MOCK, workplace},
    tilegen,
    tune::{tune, underdog},
};

#[test]
fn a_killed_run_keeps_what_it_finished() {
    use std::io::BufRead;
    let folder = workplace();
    fs::write(folder.path().join("layers.csv"), format!("{LAYERS}slow,4,400,400,3,64,3,3,2,1\n")).unwrap();
    let mut child = tune(folder.path(), "").stdout(Stdio::piped()).spawn().unwrap();
    std::io::BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let entries = tuning::read(&folder.path().join("tuning.json")).unwrap();
    assert_eq!(entries.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>(), ["stem"]);
}

const FIVE_MORE_ROWS: &str = "a,1,9,9,3,64,3,3,2,1\nb,1,9,10,3,64,3,3,2,1\nc,1,9,11,3,64,3,3,2,1\n\
                              d,1,9,12,3,64,3,3,2,1\ne,1,9,13,3,64,3,3,2,1\n";

fn six_layers() -> tempfile::TempDir {
    let folder = workplace();
    fs::write(folder.path().join("layers.csv"), [LAYERS, FIVE_MORE_ROWS].concat()).unwrap();
    folder
}

fn files_in(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let children = fs::read_dir(folder).unwrap().map(Result::unwrap);
    children.map(|child| (child.file_name(), fs::read(child.path()).unwrap())).collect()
}

/// Kills tilegen alone. Its worker shares its stderr, so this returns only once that has ended too.
fn kill_when(command: &mut Command, wait: impl FnOnce()) {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    wait();
    child.kill().unwrap();
    child.wait_with_output().unwrap();
}

#[test]
fn killed_at_any_moment_the_next_run_leaves_the_same_bytes_as_a_clean_one() {
    let clean = six_layers();
    let mut command = tune(clean.path(), underdog());
    let start = Instant::now();
    exits(0, &mut command);
    let (duration, all) = (start.elapsed(), tuning::read(&clean.path().join("tuning.json")).unwrap());
    for twelfths in 0..12 {
        let folder = six_layers();
        kill_when(&mut tune(folder.path(), underdog()), || sleep(duration * twelfths / 12));
        assert!(all.starts_with(&tuning::read_if_any(&folder.path().join("tuning.json")).unwrap()));
        exits(0, &mut tune(folder.path(), underdog()));
        assert!(files_in(folder.path()) == files_in(clean.path()));
    }
}

#[test]
fn killed_while_a_kernel_hangs_it_leaves_no_worker() {
    let folder = workplace();
    kill_when(tune(folder.path(), "").env("MOCK_HANGS", underdog()), || sleep(Duration::from_millis(500)));
    assert!(!folder.path().join("tuning.json").exists());
}

/// Past a limit on file sizes a write fails part of the way through, or, unless the signal is ignored, kills.
#[test]
fn killed_or_out_of_disk_while_saving_it_keeps_the_earlier_entries() {
    let clean = six_layers();
    exits(0, &mut tune(clean.path(), underdog()));
    for (prelude, code) in [("", None), ("trap '' XFSZ;", Some(1))] {
        let folder = six_layers();
        let plain = tune(folder.path(), underdog());
        let mut limited = Command::new("bash");
        limited.args(["-c", &format!("{prelude} ulimit -c 0 -f 2; exec \"$@\""), "-"]).arg(plain.get_program());
        limited.args(plain.get_args()).envs(plain.get_envs().map(|(name, value)| (name, value.unwrap())));
        assert_eq!(limited.current_dir(folder.path()).output().unwrap().status.code(), code);
        assert!((1..6).contains(&tuning::read(&folder.path().join("tuning.json")).unwrap().len()));
        exits(0, &mut tune(folder.path(), underdog()));
        assert!(files_in(folder.path()) == files_in(clean.path()));
    }
}

#[test]
fn killed_while_compiling_it_leaves_nothing_that_the_cache_does_not_clear() {
    let (folder, temporary) = (workplace(), tempfile::tempdir().unwrap());
    let cache = folder.path().join("cache");
    let in_scratch = || {
        let places = fs::read_dir(cache.join("scratch")).into_iter().flatten();
        places.filter(|place| place.as_ref().unwrap().path().join("files/include").exists()).count()
    };
    let mut command = tilegen(folder.path(), &["tune", "--problems", "layers.csv", "--backend", "native", "--cuda"]);
    command.arg(Toolchain::find(&Default::default()).unwrap().cuda.nvcc).env("LD_LIBRARY_PATH", &MOCK.folder);
    kill_when(command.env("TILEGEN_CACHE", &cache).env("TMPDIR", temporary.path()), || {
        (0..5000).take_while(|_| in_scratch() == 0).for_each(|_| sleep(Duration::from_millis(10)));
    });
    assert_eq!(in_scratch(), 1);
    exits(0, tilegen(folder.path(), &["cache", "clean"]).env("TILEGEN_CACHE", &cache));
    assert_eq!(in_scratch(), 0);
    assert!(!fs::read_dir(temporary.path()).unwrap().any(|child| child.unwrap().path().is_dir()));
}
