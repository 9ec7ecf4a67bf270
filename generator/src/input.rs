//! What all readers of users' input share, and the wording of their messages.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::Manifest;

/// The user's request is at fault, not the machine. The command line exits with 2 for it, and with 1 otherwise.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Makes an `anyhow::Error` that holds a [`BadInput`], from `format!`'s arguments.
#[macro_export]
macro_rules! bad_input {
    ($($message:tt)*) => { ::anyhow::Error::new($crate::input::BadInput(format!($($message)*))) };
}

/// The limit on a file that people write.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;

/// Reads a text file: UTF-8, or what its byte order mark says. Other bytes become U+FFFD, which does no harm in a note
/// or a comment. Every line ends in `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    // A command may read a file again, as for its advice, and a pipe gives its text only once.
    static PIPES: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    if path.is_file() {
        return decode(path);
    }
    Ok(match PIPES.lock().expect("no reader panics").entry(path.to_owned()) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(decode(path)?).clone(),
    })
}

fn decode(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| bad_input!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(bad_input!("{} is over the limit of {} MiB; split it", path.display(), MAX_TEXT_BYTES >> 20));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(bad_input!("{} is not UTF-8 text; save it as UTF-8", path.display()));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads the manifest of an earlier run, which may be far larger than [`MAX_TEXT_BYTES`].
pub fn read_manifest(path: &Path) -> Result<Manifest> {
    let text = std::fs::read_to_string(path).map_err(|error| bad_input!("cannot read {}: {error}", path.display()))?;
    Manifest::from_json(&text).map_err(|error| bad_input!("{}: {error}", path.display()))
}

/// The items of a list on the command line, between commas, semicolons or white space.
pub fn list_items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// The choice that `typed` is most likely a slip for, if any is close.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(typed, choice), choice));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// A number with its noun: `1 kernel`, `2 kernels`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are: `a, b, c and 7 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(8).join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
