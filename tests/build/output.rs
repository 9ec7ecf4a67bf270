//! What `build` says before it compiles, and what it and `generate` do to each other's files.

use crate::*;

fn generate(site: &Site, architectures: &str) -> String {
    let version = site.manifest().cuda_version;
    let arguments = ["--problems", "layers.csv", "--cuda-version", &version, "--architectures", architectures];
    let outcome = site.command(TILEGEN).args(arguments).outcome().success();
    String::from_utf8_lossy(&outcome.get_output().stderr).into_owned()
}

#[test]
fn generate_keeps_a_build_that_still_holds_and_tells_of_one_that_does_not() {
    let site = Site::warm();
    site.build().succeeds();
    assert!(!generate(&site, "80").contains("removed"));
    site.assert_same_as_clean();
    assert!(generate(&site, "86").contains("removed the earlier build"));
    assert!(!site.path("emitted/lib").exists() && site.manifest().kernels[0].builds.is_empty());
}

#[test]
fn a_users_file_in_the_way_of_anything_compiled_stops_the_build_before_it_writes() {
    let site = Site::warm();
    for path in
        CLEAN.1.keys().filter(|path| ["lib", "ptx", "cubin", "manifest.json"].iter().any(|it| path.starts_with(it)))
    {
        site.write(Path::new("emitted").join(path), "mine");
        site.build().outcome().code(2);
        assert_same(&site.output(), &Files::from([(path.clone(), b"mine".to_vec())]));
        fs::remove_dir_all(site.path("emitted")).unwrap();
    }
}

#[test]
fn a_long_build_gives_an_estimate_first() {
    let site = Site::cold();
    let arguments = ["build", "--jobs", "4", "--host-compiler", "absent"];
    site.command(TILEGEN).args(arguments).fails_with(&["takes roughly", "hours with 4 jobs", "--problems FILE"]);
}
