//! `include_dir!` does not tell Cargo about added files.

fn main() {
    for folder in ["include", "python", "tera"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
