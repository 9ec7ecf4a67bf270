//! The releases of CUTLASS that the tables describe, and which of them a checkout is.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Design, Kernel, cutlass::Release};

use crate::{bad_input, catalog::Scope};

/// The one that tilegen fetches.
pub const PINNED: Release = Release(4, 2, 0);

/// The last patch of each series that the tables have been compared with. Patches change them too.
const SERIES: [Release; 7] = [
    Release(4, 2, 2),
    Release(4, 3, 6),
    Release(4, 4, 3),
    Release(4, 5, 3),
    Release(4, 6, 2),
    Release(4, 7, 0),
    Release(4, 9, 0),
];

pub const OLDEST: Release = Release(SERIES[0].0, SERIES[0].1, 0);
pub const LATEST: Release = SERIES[SERIES.len() - 1];

/// The first that has SM107.
pub const RUBIN: Release = Release(4, 9, 0);

/// Every release that has a catalogue, in order.
pub fn known() -> impl Iterator<Item = Release> {
    SERIES.into_iter().flat_map(|Release(major, minor, last)| (0..=last).map(move |patch| Release(major, minor, patch)))
}

/// The catalogue for a release. Between two it is the older, whose kernels the release's headers can compile.
pub fn nearest(release: Release) -> Release {
    known().take_while(|&known| known <= release).last().unwrap_or(OLDEST)
}

/// Tells where the catalogue of `scope` may lack kernels that someone who asks for `release` expects.
pub fn warnings(release: Release, scope: &Scope) -> impl Iterator<Item = String> {
    let used = scope.cutlass_version;
    let unknown = (release != used).then(|| {
        format!("tilegen has no catalogue of CUTLASS {release}, and uses that of {used}; its kernels may differ")
    });
    let too_old = (used < RUBIN && scope.architectures.iter().any(|arch| arch.version == 107)).then(|| {
        format!("CUTLASS {used} has no 3.x kernels for architecture 107; they need --cutlass-version {RUBIN}")
    });
    unknown.into_iter().chain(too_old)
}

/// The release of the headers below `root`, if they tell it.
pub fn of_checkout(root: &Path) -> Option<Release> {
    let header = std::fs::read_to_string(root.join("include/cutlass/version.h")).ok()?;
    let number = |part| {
        let name = format!("CUTLASS_{part}");
        let mut triples = header.split_whitespace().tuple_windows();
        triples.find(|&(directive, defined, _)| directive == "#define" && defined == name)?.2.parse().ok()
    };
    Some(Release(number("MAJOR")?, number("MINOR")?, number("PATCH")?))
}

/// The first release that has a kernel, if not all do.
pub fn since(kernel: &Kernel) -> Option<Release> {
    if let Design::Cutlass(design) = &kernel.design { design.since } else { None }
}

/// Refuses the headers below `root` if they are older than one of `kernels`.
pub fn check_headers(root: &Path, kernels: &[Kernel]) -> Result<()> {
    let newest = kernels.iter().filter_map(|kernel| Some((since(kernel)?, &kernel.name))).max();
    match (of_checkout(root), newest) {
        (Some(headers), Some((needed, name))) if headers < needed => Err(bad_input!(
            "the CUTLASS in {} is {headers}, and {name} needs {needed}\n  \
             help: point --cutlass at a checkout of {needed} or later, or select with --cutlass-version {headers}",
            root.display()
        )),
        _ => Ok(()),
    }
}
