//! What the catalogue holds for each release of CUTLASS, with no checkout at hand.

use std::{collections::HashMap, fs};

use itertools::Itertools;
use tilegen_generator::{
    Request,
    catalog::{Level, cutlass::releases},
};
use tilegen_manifest::{Kernel, cutlass::Release};

use crate::oracle::{ask, at_release, release};

/// A line for each release and architecture: the count and digest of generator.py's default set, and of `all`.
const RECORDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cutlass/releases.txt");

/// Of a set of names, in any order.
#[derive(Default)]
struct Digest {
    count: usize,
    sum: u64,
}

impl Digest {
    fn add(&mut self, name: &str) {
        self.count += 1;
        self.sum =
            self.sum.wrapping_add(u64::from_le_bytes(*blake3::hash(name.as_bytes()).as_bytes().first_chunk().unwrap()));
    }
}

fn record(release: Release, architecture: &str, add_names: impl Fn(&Request, &mut Digest)) -> String {
    let digests = ["", "all"].map(|kernels| {
        let mut digest = Digest::default();
        add_names(&at_release(release, architecture, kernels), &mut digest);
        format!("{} {:016x}", digest.count, digest.sum)
    });
    format!("{release} {architecture} {}", digests.join(" "))
}

#[test]
fn each_release_has_the_recorded_names() {
    let records = fs::read_to_string(RECORDS).unwrap();
    let mut recorded = Vec::new();
    for line in records.lines() {
        let (release, architecture) = line.split(' ').next_tuple().unwrap();
        let release: Release = release.parse().unwrap();
        let ours = record(release, architecture, |request, digest| request.each_name(|name| digest.add(name)).unwrap());
        assert_eq!(ours, line);
        recorded.push(release);
    }
    assert!(releases::known().filter(|release| release.2 == 0).all(|release| recorded.contains(&release)));
}

#[test]
#[ignore = "rewrites releases.txt for the checkout in CUTLASS_DIR"]
fn record_this_release() {
    let (release, records) = (release(), fs::read_to_string(RECORDS).unwrap());
    let rubin = (release >= releases::RUBIN).then_some("107a");
    let new = ["80", "90a", "100a", "103a", "120a"].into_iter().chain(rubin).map(|architecture| {
        record(release, architecture, |request, digest| {
            ask("names", request).iter().for_each(|name| digest.add(name.as_str().unwrap()));
        })
    });
    let others = records.lines().filter(|line| !line.starts_with(&format!("{release} "))).map(str::to_owned);
    fs::write(RECORDS, others.chain(new).map(|line| line + "\n").join("")).unwrap();
}

/// Headers older than that are refused for it.
#[test]
fn a_kernel_tells_the_first_release_that_has_it() {
    let filter = "3x*_128x128x*_tn,3x*_256x64x*_0x0x1_0_tn,3x*_128x16x,3x*_128x32x256";
    for architecture in ["100a", "120a"] {
        let mut first = HashMap::new();
        for release in releases::known() {
            let kernels = at_release(release, architecture, filter).manifest().unwrap().kernels;
            for kernel @ Kernel { name, .. } in &kernels {
                let first = *first.entry(name.clone()).or_insert(release);
                assert_eq!(releases::since(kernel).unwrap_or(releases::OLDEST), first, "{name}");
            }
        }
        assert!(first.values().unique().count() >= 5);
    }
}

/// The records are of the default level, which has none of these tiles.
#[test]
fn tiles_of_higher_levels_go_in_the_release_that_drops_them() {
    let cases = [
        ("gemm_e4m3_e4m3_f32_f16_f16_64x24x128_1x1x1_0_ttn_align16_1sm", Release(4, 3, 0)),
        ("gemm_e4m3_e4m3_f32_void_f16_128x96x128_1x1x1_0_tnn_align8_cpasync", Release(4, 4, 0)),
        ("gemm_f16_f16_f32_f16_f16_256x160x64_2x1x1_0_tnn_align8_2sm", Release(4, 5, 2)),
    ];
    for (name, dropped) in cases {
        let has_it = |&release: &Release| {
            let request = Request { instantiation_level: Level::Digits(405), ..at_release(release, "100a", name) };
            !request.manifest().unwrap().kernels.is_empty()
        };
        let before = releases::known().take_while(|&release| release < dropped).last();
        assert_eq!(releases::known().filter(has_it).last(), before, "{name}");
    }
}

#[test]
fn an_unknown_release_gets_the_catalogue_before_it() {
    let cases = [
        ("3.9.2", "4.2.0"),
        ("v4.4.2", "4.4.2"),
        ("4.2.0.0", "4.2.0"),
        ("4.5.9", "4.5.3"),
        ("4.8", "4.7.0"),
        ("5", "4.9.0"),
    ];
    for (asked, used) in cases {
        assert_eq!(releases::nearest(asked.parse().unwrap()).to_string(), used);
    }
    assert!(["", "4.", "four", "4.7.0.0.0", "4.-1"].iter().all(|text| text.parse::<Release>().is_err()));
}
