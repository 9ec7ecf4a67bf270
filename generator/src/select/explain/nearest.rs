//! The names that a filter was most likely meant to match.

use std::{cmp::Reverse, collections::BTreeSet};

use aho_corasick::AhoCorasick;
use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::Kernel;

use super::search::main_architectures;
use crate::{
    catalog::{self, Scope, Sink},
    request::{Request, filter::Filter},
};

/// Up to `count` names, by how many of the pattern's runs of three letters they hold.
pub fn names(request: &Request, pattern: &Filter, count: usize) -> Result<Vec<String>> {
    let pieces = pattern.items.iter().take(count).flat_map(|item| &item.pieces);
    let runs = pieces.flat_map(|piece| piece.as_bytes().windows(3)).unique().take(u128::BITS as usize).collect_vec();
    let least = runs.len().div_ceil(3).max(1) as u32;
    let runs = AhoCorasick::builder().ascii_case_insensitive(true).build(runs)?;
    let mut ranking = Ranking { runs, least, count, elsewhere: false, best: BTreeSet::new() };
    for architectures in [request.sorted_architectures(), main_architectures()] {
        let scope = Scope { full: true, architectures, ..request.scope() };
        for backend in request.searched_backends() {
            catalog::enumerate(backend, &scope, &mut ranking);
        }
        ranking.elsewhere = true;
    }
    Ok(ranking.best.into_iter().map(|(.., name)| name).collect())
}

struct Ranking {
    runs: AhoCorasick,
    least: u32,
    count: usize,
    /// Whether the names now come from other architectures, which lose a tie.
    elsewhere: bool,
    /// Score, `elsewhere`, length and name.
    best: BTreeSet<(Reverse<u32>, bool, usize, String)>,
}

impl Sink for Ranking {
    fn offer(&mut self, name: &str, _: &dyn Fn() -> Kernel) {
        let found = self.runs.find_overlapping_iter(name).fold(0u128, |set, hit| set | 1 << hit.pattern().as_u32());
        if found.count_ones() >= self.least && self.best.iter().all(|(.., known)| known != name) {
            self.best.insert((Reverse(found.count_ones()), self.elsewhere, name.len(), name.to_owned()));
            if self.best.len() > self.count {
                self.best.pop_last();
            }
        }
    }
}
