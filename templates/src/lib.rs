//! The files that tilegen renders or copies into its output, embedded so that an installed binary needs none of them.

use include_dir::{Dir, include_dir};

/// Headers that are copied to the output's `include/` as they are.
pub static INCLUDE: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/include");

/// The folder is a link, so that `cargo package` takes the files along.
static PYTHON: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/python");

/// Tera templates, named by their path.
pub static TERA: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/tera");

/// The text of a header below [`INCLUDE`].
pub fn header(path: &str) -> &'static str {
    INCLUDE.get_file(path).and_then(|file| file.contents_utf8()).expect("the header is embedded")
}

/// The path and text of every file in `folder` and its subfolders.
pub fn files_below(folder: &'static Dir<'static>) -> Vec<(&'static str, &'static str)> {
    folder.files().map(text).chain(folder.dirs().flat_map(files_below)).collect()
}

/// The Python modules that use a library. The package's subfolders build one, and only the wheel has them.
pub fn python_modules() -> impl Iterator<Item = (&'static str, &'static str)> {
    PYTHON.files().map(text)
}

fn text(file: &'static include_dir::File<'static>) -> (&'static str, &'static str) {
    let path = file.path().to_str().expect("embedded paths are UTF-8");
    (path, file.contents_utf8().expect("embedded files are UTF-8"))
}
