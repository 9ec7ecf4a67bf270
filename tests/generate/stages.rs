//! The generator's modules import one way.

use std::{fs, path::Path};

use regex::Regex;

use crate::each_file;

/// Each may import only those before it.
const ORDER: &str = "input folder fingerprint process output abi catalog toolchain request select render \
                     generate compile build_script";

/// The first word of each path that starts at the crate's root.
fn imports(source: &str) -> Vec<String> {
    let code = Regex::new("//.*").unwrap().replace_all(source, "");
    let (tokens, mut modules) = (Regex::new(r"\w+|[{},]").unwrap(), Vec::new());
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut is_first) = (0, true);
        for token in tokens.find_iter(rest).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => is_first = depth == 1,
                word => modules.extend(std::mem::take(&mut is_first).then(|| word.to_owned())),
            }
            if depth == 0 {
                break;
            }
        }
    }
    modules
}

#[test]
fn a_module_imports_only_those_before_it() {
    assert_eq!(imports("use crate::{a::{b, c}, d}; // crate::e\n crate::f::g();"), ["a", "d", "f"]);
    let place = |module: &str| ORDER.split_whitespace().position(|known| known == module);
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("generator/src");
    for (path, source) in each_file(&sources, |path| fs::read_to_string(path).unwrap()) {
        let own = place(path.split(['/', '.']).next().unwrap());
        assert!(own.is_some() || path == "lib.rs", "give {path} a place in ORDER");
        // The macro lives at the root. Any other name there is a re-export, which would hide where it comes from.
        for module in imports(&source).iter().filter(|module| *module != "bad_input") {
            assert!(place(module).is_some_and(|other| Some(other) <= own), "{path} imports `{module}`");
        }
    }
}
