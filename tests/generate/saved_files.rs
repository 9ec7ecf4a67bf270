//! Files that release 0.1.0 wrote with `tune`, `build --tuning` and `list --json` open whole.

use std::{fs, path::PathBuf};

use serde_json::Value;
use tilegen_generator::tuning;
use tilegen_manifest::Manifest;

use crate::{folder_with, succeed};

fn released(name: &str) -> (PathBuf, String) {
    let path = [env!("CARGO_MANIFEST_DIR"), "tests/generate/saved_by_0.1.0", name].iter().collect();
    let text = fs::read_to_string(&path).unwrap();
    (path, text)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_manifest_loses_no_field() {
    for name in ["built.json", "generated.json"] {
        let (_, text) = released(name);
        assert_eq!(serde_json::to_value(Manifest::from_json(&text).unwrap()).unwrap(), json(&text), "{name}");
    }
}

#[test]
fn a_tuning_file_loses_no_field_and_its_problems_get_kernels() {
    let (path, text) = released("tuning.json");
    let entries = tuning::read(&path).unwrap();
    assert_eq!(serde_json::to_value(&entries).unwrap(), json(&text)["entries"]);

    let listed = succeed(folder_with(&[]).path(), &["list", "--json", "--tuning", path.to_str().unwrap()]);
    let rows = Manifest::from_json(&listed).unwrap().problems;
    assert!(rows.iter().map(|row| row.problem).eq(entries.iter().map(|entry| entry.choice.problem)));
    assert!(rows.iter().all(|row| row.kernels.len() == 1));
}
