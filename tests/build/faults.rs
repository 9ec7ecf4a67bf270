//! After any fault, the next build gives the same bytes as a clean one.

use std::{os::unix::fs::MetadataExt, thread::sleep, time::Duration};

use itertools::Itertools;

use crate::{
    processes::{signal, start, wait_until},
    *,
};

/// With all in the cache but the kernel.
fn site_without_kernel() -> Site {
    let site = Site::warm();
    fs::remove_dir_all(cached(&site, "80.ptx").parent().unwrap()).unwrap();
    site
}

fn cached(site: &Site, name: &str) -> PathBuf {
    let cache = site.path("cache");
    cache.join(files(&cache).into_keys().filter(|path| path.ends_with(name)).exactly_one().unwrap())
}

#[test]
fn killed_at_any_moment() {
    let site = Site::cold();
    for milliseconds in [0, 3, 10, 30, 100, 200, 400, 700, 1000, 1500] {
        let job = start(&mut site.build());
        sleep(Duration::from_millis(milliseconds));
        signal(job, "KILL");
    }
    site.build().succeeds();
    site.assert_same_as_clean();
}

#[test]
fn killed_while_compiling() {
    let site = site_without_kernel();
    let mut job = start(&mut site.build());
    wait_until(|| fs::read_to_string(site.path("log")).is_ok_and(|log| log.contains("--keep")));
    job.kill().unwrap();
    site.build().succeeds();
    signal(job, "KILL");
    site.assert_same_as_clean();
}

#[test]
fn no_signal_leaves_a_compiler_running() {
    for name in ["INT", "TERM", "HUP", "KILL"] {
        let site = site_without_kernel();
        let mut job = start(site.build().env("FAULT", "hang"));
        wait_until(|| site.path("log.pid").exists());
        let status = format!("/proc/{}/status", fs::read_to_string(site.path("log.pid")).unwrap().trim());
        site.command("sh").args(["-c", &format!("kill -{name} {}", job.id())]).succeeds();
        job.wait().unwrap();
        wait_until(|| fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie")));
    }
}

#[test]
fn a_compiler_that_crashes_or_writes_nothing() {
    let site = site_without_kernel();
    site.build().env("FAULT", "crash").fails_with(&["cannot compile tilegen_", "SIGSEGV"]);
    site.build().env("FAULT", "silence").fails_with(&["cannot compile tilegen_", "unit.fatbin"]);
    site.build().succeeds();
    site.assert_same_as_clean();
}

/// A limit on file sizes fails writes part of the way through, as a full disk does, and needs no privileges.
#[test]
fn a_full_disk() {
    let site = site_without_kernel();
    fs::remove_file(cached(&site, "libtilegen_kernels.so")).unwrap();
    for kibibytes in [0, 4, 200] {
        let limited = format!("trap '' XFSZ; ulimit -f {kibibytes}; exec \"$@\"");
        site.build_under(&["bash", "-c", &limited, "-"]).fails_with(&["error: "]);
    }
    site.build().succeeds();
    site.assert_same_as_clean();
}

#[test]
fn a_read_only_folder() {
    let site = Site::warm();
    site.build().succeeds();
    let explain = ["explain", "--problems", "layers.csv", "--architectures", "80", "--cuda"];
    let explanation = site.command(TILEGEN).args(explain).arg(spy("nvcc")).succeeds();
    let is_root = fs::metadata(site.0.path()).unwrap().uid() == 0;
    let runner: &[&str] = if is_root { &["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] } else { &[] };
    site.command("chmod").args(["-R", "a-w", "cache", "emitted"]).succeeds();
    site.build_under(runner).fails_with(&["Permission denied", "emitted"]);
    site.assert_same_as_clean();

    site.build_under(runner).args(["--out", "warm"]).succeeds();
    assert_same(&files(&site.path("warm")), &CLEAN.1);
    assert_eq!(site.command("env").args(runner).arg(TILEGEN).args(explain).arg(spy("nvcc")).succeeds(), explanation);
    site.write("layers.csv", TWO_LAYERS);
    site.build_under(runner).args(["--out", "warm"]).fails_with(&["Permission denied", "TILEGEN_CACHE"]);
    site.command("chmod").args(["-R", "u+w", "."]).succeeds();
}

#[test]
fn files_from_the_cache_follow_the_present_umask() {
    let site = Site::warm();
    site.command("chmod").args(["-R", "go-rwx", "cache"]).succeeds();
    for part in [&["--shard", "1/1"][..], &[]] {
        site.build_under(&["sh", "-c", "umask 002; exec \"$@\"", "-"]).args(part).succeeds();
    }
    assert_eq!(site.command("find").args(["emitted", "!", "-perm", "-664"]).succeeds(), "");
}

#[test]
fn cache_entries_that_are_cut_short_or_altered() {
    let site = Site::warm();
    for (path, mut contents) in files(&site.path("cache")) {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("cubin" | "so") => contents[100] ^= 1,
            Some("a" | "o") => contents.truncate(contents.len() / 2),
            _ if path.starts_with("probes") => contents.truncate(20),
            _ => continue,
        }
        site.write(Path::new("cache").join(path), contents);
    }
    site.build().succeeds();
    assert_eq!(site.compiled(), (1, 1));
    site.assert_same_as_clean();
}

#[test]
fn an_altered_output_is_the_users_and_a_deleted_one_comes_back() {
    let site = Site::warm();
    site.build().succeeds();
    for path in ["lib/libtilegen_kernels.so", "include/tilegen/problem.h", &site.manifest().kernels[0].source] {
        let file = site.path("emitted").join(path);
        site.write(&file, "mine");
        site.build().outcome().code(2);
        assert_eq!(fs::read(&file).unwrap(), b"mine");
        fs::remove_file(file).unwrap();
        site.build().succeeds();
    }
    site.assert_same_as_clean();
}

#[test]
fn eight_runs_share_a_cache_and_an_output_folder() {
    let site = Site::cold();
    let outs = ["emitted", "emitted", "emitted", "emitted", "emitted", "second", "third", "fourth"];
    for mut job in outs.map(|out| start(site.build().args(["--out", out]))) {
        assert!(job.wait().unwrap().success());
    }
    assert_eq!(site.compiled(), (1, 1));
    outs.iter().for_each(|out| assert_same(&files(&site.path(out)), &CLEAN.1));
}

#[test]
fn the_cache_keeps_to_its_limit_and_cleans_only_its_own() {
    let site = Site::warm();
    let size = || files(&site.path("cache/objects")).values().map(Vec::len).sum::<usize>();
    site.command("find").args(["cache", "-exec", "touch", "-d", "2 days ago", "{}", "+"]).succeeds();
    let limit = size() * 5 / 4;
    site.write("layers.csv", TWO_LAYERS);
    site.build().env("TILEGEN_CACHE_LIMIT", limit.to_string()).succeeds();
    assert!((1..=limit).contains(&size()));
    site.calls();
    site.build().succeeds();
    assert_eq!(site.compiled(), (0, 0), "what was used last is kept");

    site.write("cache/objects/mine/notes.txt", "mine");
    site.command(TILEGEN).args(["cache", "clean"]).succeeds();
    assert_eq!(size(), "mine".len());
    site.build().env("TILEGEN_CACHE_LIMIT", "lots").outcome().code(2);
}
