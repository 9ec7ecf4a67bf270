//! Matches kernel names against `--kernels`, `--exclude-kernels` and filter files.

use std::{borrow::Cow, path::Path};

use aho_corasick::AhoCorasick;
use anyhow::Result;
use itertools::Itertools;
use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use crate::{bad_input, input};

/// Up to this many items are tried one by one.
const FEW_ITEMS: usize = 8;

/// The time to build an index can grow with the square of its keys.
const KEYS_PER_INDEX: usize = 1 << 14;

/// With more items than this, pruning a catalogue costs more than it saves.
const MAX_PRUNING_ITEMS: usize = 64;

/// A filter file may list a whole manifest by name, but a compiled regular expression takes tens of kilobytes.
const MAX_LINES: usize = 1_000_000;
const MAX_REGEXES: usize = 10_000;

/// One item of a list, or one line of a filter file.
#[derive(Debug)]
pub struct Item {
    /// As the user wrote it.
    pub text: String,
    /// Every name that matches holds these, in this order. They are in lower case.
    pub pieces: Vec<String>,
    rest: Rest,
}

/// What an item asks beyond its pieces.
#[derive(Debug)]
enum Rest {
    Nothing,
    /// The one piece is the whole name.
    WholeName,
    Regex(Regex),
}

impl Item {
    fn wildcard(text: &str) -> Self {
        let lower = text.to_lowercase();
        let pieces = lower.split('*').filter(|piece| !piece.is_empty() && lower != "all");
        Self { text: text.to_owned(), pieces: pieces.map(str::to_owned).collect(), rest: Rest::Nothing }
    }

    fn whole_name(text: &str, name: &str) -> Self {
        Self { text: text.to_owned(), pieces: vec![name.to_lowercase()], rest: Rest::WholeName }
    }

    fn regex(text: &str) -> Result<Self> {
        let is_plain = |piece: &str| piece.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if let Some(name) = text.strip_prefix('^').and_then(|text| text.strip_suffix('$')).filter(|name| is_plain(name))
        {
            return Ok(Self::whole_name(text, name));
        }
        if text.split(".*").all(is_plain) {
            return Ok(Self { text: text.to_owned(), ..Self::wildcard(&text.replace(".*", "*")) });
        }
        let literal = |part: &Hir| match part.kind() {
            HirKind::Literal(literal) => Some(String::from_utf8_lossy(&literal.0).to_lowercase()),
            _ => None,
        };
        let pieces = match regex_syntax::parse(text)?.kind() {
            HirKind::Concat(parts) => parts.iter().filter_map(literal).collect(),
            _ => Vec::new(),
        };
        let regex = RegexBuilder::new(text).case_insensitive(true).unicode(false).size_limit(1 << 17).build()?;
        Ok(Self { text: text.to_owned(), pieces, rest: Rest::Regex(regex) })
    }

    /// `name` is in lower case.
    fn matches(&self, name: &str) -> bool {
        let after = |rest: &[u8], piece: &String| Some(memmem::find(rest, piece.as_bytes())? + piece.len());
        let has_pieces = || match &self.pieces[..] {
            // This sets up no searcher, which takes longer than searching a name.
            [piece] => name.contains(piece),
            pieces => pieces.iter().try_fold(0, |at, piece| Some(at + after(&name.as_bytes()[at..], piece)?)).is_some(),
        };
        match &self.rest {
            Rest::Nothing => has_pieces(),
            Rest::WholeName => self.pieces[0] == name,
            Rest::Regex(regex) => has_pieces() && regex.is_match(name.as_bytes()),
        }
    }

    fn as_regex(&self) -> String {
        let pieces = self.pieces.iter().map(|piece| regex::escape(piece)).join(".*");
        match self.rest {
            Rest::Nothing => pieces,
            Rest::WholeName => format!("^{pieces}$"),
            Rest::Regex(_) => format!("(?:{})", self.text),
        }
    }

    fn is_regex(&self) -> bool {
        matches!(self.rest, Rest::Regex(_))
    }
}

/// Items, of which a name must match one.
#[derive(Debug, Default)]
pub struct Filter {
    pub items: Vec<Item>,
    /// Each finds the longest pieces of the items at its positions, so that thousands of names cost little more than
    /// one. There are none for a few items.
    indexes: Vec<(AhoCorasick, Vec<usize>)>,
}

impl Filter {
    /// Reads a list whose items are substrings joined by `*`, or `all`.
    pub fn from_list(list: &str) -> Result<Self> {
        Self::new(input::list_items(list).unique().map(Item::wildcard).collect())
    }

    /// Matches one name and no longer one.
    pub fn exactly(name: &str) -> Result<Self> {
        Self::new(vec![Item::whole_name(name, name)])
    }

    /// Reads a file of one regular expression a line, with `#` comments.
    pub fn from_file(path: &Path) -> Result<Self> {
        let text = input::read_text(path)?;
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
        let (mut items, mut regexes) = (Vec::new(), 0);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty()).unique_by(|(line, _)| *line) {
            let refuse = |cause: String| bad_input!("{}, line {number}: {cause}", path.display());
            let item = Item::regex(line).map_err(|error| {
                refuse(format!("{error}\n  help: each line is a regular expression, so any text is `.*`"))
            })?;
            regexes += usize::from(item.is_regex());
            items.push(item);
            if items.len() > MAX_LINES || regexes > MAX_REGEXES {
                return Err(refuse(format!(
                    "over the limit of {MAX_LINES} patterns, or of {MAX_REGEXES} that are more than names and `.*`"
                )));
            }
        }
        Self::new(items)
    }

    fn new(items: Vec<Item>) -> Result<Self> {
        if items.len() <= FEW_ITEMS {
            return Ok(Self { items, indexes: Vec::new() });
        }
        let keys =
            items.iter().map(|item| item.pieces.iter().max_by_key(|piece| piece.len()).map_or("", String::as_str));
        // In order, so that a name soon parts from all the keys of most indexes.
        let keys = keys.zip(0..).sorted_unstable().collect_vec();
        let index = |keys: &[(&str, usize)]| {
            let (keys, positions): (Vec<_>, _) = keys.iter().copied().unzip();
            anyhow::Ok((AhoCorasick::new(keys)?, positions))
        };
        let indexes = keys.chunks(KEYS_PER_INDEX).map(index).try_collect()?;
        Ok(Self { items, indexes })
    }

    /// Visits the positions of the items that match, some perhaps more than once. Letter case does not count.
    pub fn each_match(&self, name: &str, visit: impl FnMut(usize)) {
        if self.items.is_empty() {
            return;
        }
        // A fold, unlike `any`, is vectorised.
        let has_capitals = name.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase());
        let name = if has_capitals { Cow::Owned(name.to_ascii_lowercase()) } else { Cow::Borrowed(name) };
        let matches = |position: &usize| self.items[*position].matches(&name);
        if self.indexes.is_empty() {
            return (0..self.items.len()).filter(matches).for_each(visit);
        }
        let hits = self.indexes.iter().flat_map(|(index, positions)| {
            index.find_overlapping_iter(&*name).map(|hit| positions[hit.pattern().as_usize()])
        });
        hits.filter(matches).for_each(visit)
    }

    pub fn first_match(&self, name: &str) -> Option<&Item> {
        let mut first = usize::MAX;
        self.each_match(name, |position| first = first.min(position));
        self.items.get(first)
    }

    /// The filter as one regular expression, unless it takes everything or is too long to be of use.
    pub fn as_regex(&self) -> Option<String> {
        let narrow = |item: &Item| !item.pieces.is_empty() || item.is_regex();
        let useful = (1..=MAX_PRUNING_ITEMS).contains(&self.items.len()) && self.items.iter().all(narrow);
        useful.then(|| format!("(?i){}", self.items.iter().map(Item::as_regex).join("|")))
    }
}
