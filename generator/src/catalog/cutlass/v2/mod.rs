//! The instances of CUTLASS's 2.x API: tables of families, and the one expansion that they share.

mod family;
mod name;
mod rules;
mod series;
mod tables;
mod takes;
mod user;
mod variants;

use std::collections::HashSet;

use family::Family;
pub use user::{UserFamily, read_families};

use crate::catalog::{Scope, Sink};

pub fn enumerate(scope: &Scope, sink: &mut dyn Sink) {
    // A user's kernel takes the place of a built-in one of the same name.
    let mut taken = HashSet::new();
    for family in scope.families {
        family.as_row(|family| expand(family, true, scope, sink, |name| taken.insert(name.to_owned())));
    }
    for family in tables::families().filter(|family| scope.full || family.in_default_set) {
        expand(family, scope.full, scope, sink, |name| !taken.contains(name));
    }
}

/// Offers the kernels whose names `is_free` accepts: all of the family if `full`, else those of the default set.
fn expand(family: &Family, full: bool, scope: &Scope, sink: &mut dyn Sink, mut is_free: impl FnMut(&str) -> bool) {
    if !family.support(scope.cutlass_version, 0).admits(scope) {
        return;
    }
    let tiles = if full { family.tiles } else { &family.tiles[..1] };
    for &kind in family.kinds {
        let tile_names: Vec<_> = tiles.iter().map(|&tile| name::tile(family, kind, tile)).collect();
        for series in series::series(family, kind, full).iter().filter(|series| series.is_in(scope)) {
            let (mut name, tail) = (name::head(series), name::tail(series));
            let head = name.len();
            for (&tile, tile_name) in tiles.iter().zip(&tile_names) {
                name.truncate(head);
                name.extend([tile_name.as_str(), &tail]);
                if !is_free(&name) {
                    continue;
                }
                let support = family.support(scope.cutlass_version, series.shared_memory(tile));
                let kernel = || series.kernel(&name, tile, support.targets(scope));
                if support.admits(scope) {
                    sink.offer(&name, &kernel);
                } else {
                    sink.rule_out(&name, &kernel, &|| support.shortage(&scope.architectures));
                }
            }
        }
    }
}
