//! Splits a build among machines. A shard is a folder of cache entries, which the link step takes them from.

use std::{
    io,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, anyhow};
use fs_err::File;
use itertools::Itertools;

use super::{cache::Entry, step::Step};
use crate::{
    folder,
    input::{BadInput, counted},
};

const SHARDS: &str = "shards";

/// One of several equal parts of a build, written `2/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1.
    number: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        match text.split('/').map(|part| part.trim().parse()).collect_tuple() {
            Some((Ok(number), Ok(count))) if (1..=count).contains(&number) => Ok(Self { number, count }),
            _ => Err(BadInput(format!("`{text}` is not a shard; write I/N with I from 1 to N, such as 2/8"))),
        }
    }
}

impl Shard {
    /// Deals the work out in turn, which balances it when it is sorted by cost.
    pub(super) fn share<T>(self, work: Vec<T>) -> Vec<T> {
        work.into_iter().skip(self.number - 1).step_by(self.count).collect()
    }

    /// Makes the shard's folder hold copies of `entries`, and returns it.
    pub(super) fn store(self, entries: &[Entry], out: &Path) -> Result<PathBuf> {
        let store = out.join(SHARDS).join(format!("{}-of-{}", self.number, self.count));
        folder::keyed_children(&store)?.iter().try_for_each(|old| folder::remove(old))?;
        fs_err::create_dir_all(&store)?;
        for entry in entries {
            let cache = entry.folder.ancestors().nth(2).expect("an entry lies below its key");
            fs_err::create_dir_all(store.join(entry.folder.strip_prefix(cache)?))?;
            for file in folder::files(&entry.folder)? {
                // Not `fs::copy`, which would pass on the permissions of whoever filled the cache.
                io::copy(&mut File::open(&file)?, &mut File::create(store.join(file.strip_prefix(cache)?))?)?;
            }
        }
        Ok(store)
    }
}

/// The shards in an output folder.
pub(super) fn stores(out: &Path) -> Result<Vec<PathBuf>> {
    Ok(folder::children(&out.join(SHARDS))?)
}

pub(super) fn missing(step: &Step, kernels: usize) -> anyhow::Error {
    anyhow!(
        "cannot link: the shards lack {}, such as {}\n  help: put every shard's folder in the output's \
         {SHARDS}/, and give each build the same selection, flags and compilers",
        counted(kernels, "kernel"),
        step.kernels[0]
    )
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn shards_cover_the_work_once(units in 0..40usize, count in 1..12usize) {
            let share = |number| format!("{number}/{count}").parse::<Shard>().unwrap().share((0..units).collect());
            prop_assert!((1..=count).flat_map(share).sorted().eq(0..units));
        }
    }

    #[test]
    fn refuses_what_is_no_shard() {
        for text in ["0/4", "5/4", "1/0", "2", "1/2/3", "-1/2", ""] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
