//! Which kernels the rows of a problem file get, and what happens to rows that get none.

use tilegen_manifest::{Backend, Manifest};

use crate::{command, folder_with};

const HEADER: &str = "name,n,h,w,c,k,r,s,pad,dtype,bias\n";
const FIRST: &str = "first,8,64,64,3,32,3,3,1,f16,\n";
const WIDE: &str = "wide,8,56,56,64,64,3,3,1,f32,\n";
const PRECISE: &str = "precise,8,64,64,3,32,3,3,1,f64,\n";

/// Generates for these rows, and returns the manifest if that succeeds, and stderr.
fn generate(rows: &[&str], flags: &str) -> (Option<Manifest>, String) {
    let folder = folder_with(&[("rows.csv", (HEADER.to_owned() + &rows.concat()).as_bytes())]);
    let result = command(folder.path(), &["--problems", "rows.csv"]).args(flags.split_whitespace()).output().unwrap();
    let manifest = std::fs::read_to_string(folder.path().join("emitted/manifest.json")).ok();
    assert_eq!(result.status.code(), Some(if manifest.is_some() { 0 } else { 2 }));
    assert_eq!(folder.path().join("emitted").exists(), manifest.is_some());
    (manifest.map(|text| Manifest::from_json(&text).unwrap()), String::from_utf8(result.stderr).unwrap())
}

/// The backend of each row's kernel, architecture by architecture.
fn servers(manifest: &Manifest) -> Vec<Backend> {
    let names = manifest.problems.iter().flat_map(|row| row.kernels.values());
    names.map(|name| manifest.kernels.iter().find(|kernel| kernel.name == *name).unwrap().backend()).collect()
}

#[track_caller]
fn assert_refused(rows: &[&str], flags: &str, parts: &[&str]) {
    let (manifest, message) = generate(rows, flags);
    assert!(manifest.is_none() && parts.iter().all(|part| message.contains(part)), "{flags}: {message}");
}

#[test]
fn the_manifest_names_each_rows_kernel_on_each_architecture() {
    let manifest = generate(&[FIRST], "--conv-kinds fprop,wgrad").0.unwrap();
    assert_eq!(servers(&manifest), [Backend::Native; 4]);
    for row in &manifest.problems {
        for (architecture, kernel) in row.kernels.iter() {
            let start = format!("tilegen_sm{}_f16_{}_", architecture.version, row.problem.conv_kind);
            assert!(row.name == "first" && kernel.starts_with(&start), "{kernel}");
        }
    }
}

#[test]
fn a_row_that_no_kernel_takes_fails_the_run_unless_that_is_allowed() {
    assert_refused(&[FIRST, PRECISE], "", &["1 row", "`precise` (fprop) on 80,90a", "no backend", "--allow-unserved"]);
    assert_refused(&[FIRST, "odd,1,8,8,3,8,1,1,0,f16,f64\n"], "", &["`odd`", "f64 bias"]);
    assert_refused(&[PRECISE], "", &["`precise`", "--allow-empty"]);
    let (manifest, warning) = generate(&[FIRST, PRECISE], "--allow-unserved");
    assert!(manifest.unwrap().problems[1].kernels.is_empty() && warning.contains("`precise`"), "{warning}");
    assert!(generate(&["quantised,1,8,8,3,8,1,1,0,s8,s32\n"], "").0.is_some());
}

#[test]
fn the_advice_for_an_unserved_row_works() {
    for (rows, flags, advice, mended) in [
        (FIRST, "--architectures 60,80", "--architectures 80", "--architectures 80"),
        (WIDE, "--architectures 60,80", "--backend native,cutlass", "--architectures 60,80 --backend native,cutlass"),
        (FIRST, "--kernels wgrad", "leave out the filter", ""),
        (FIRST, "--exclude-kernels sm80", "leave out --exclude-kernels", ""),
        (FIRST, "--operations conv3d", "leave out --operations", ""),
    ] {
        assert_refused(&[rows], flags, &[advice]);
        assert!(generate(&[rows], mended).0.is_some(), "{mended}");
    }
}

#[test]
fn the_cutlass_backend_gives_a_few_kernels_for_each_row() {
    let manifest = generate(&[FIRST, WIDE], "--backend cutlass --architectures 80").0.unwrap();
    assert_eq!(servers(&manifest), [Backend::Cutlass; 2]);
    assert_eq!(manifest.kernels.len(), 6);
    assert!(manifest.problems[1].kernels.values().all(|name| name.contains("fprop_optimized")));
}

#[test]
fn a_row_outside_the_native_range_is_named_and_goes_to_cutlass_where_that_is_selected() {
    let (manifest, note) = generate(&[FIRST, WIDE], "--architectures 80");
    assert_eq!(servers(&manifest.unwrap()), [Backend::Native; 2]);
    assert!(
        note.contains("so `wide` may be slower") && note.contains("native,cutlass selects better kernels for `wide`\n")
    );
    let (manifest, note) = generate(&[FIRST, WIDE], "--architectures 80 --backend native,cutlass");
    assert_eq!(servers(&manifest.unwrap()), [Backend::Native, Backend::Cutlass]);
    assert!(!note.contains("note"), "{note}");
}
