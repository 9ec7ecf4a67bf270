//! The GEMMs of SM100, SM103, SM107 and Thor, which multiply in tensor memory.

mod row;
mod rules;
mod shapes;
mod tables;
mod types;

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    Arch, Features,
    cutlass::v3::{Prefetch, Scaling, Schedule, Team},
};

use super::{
    expand::{Expander, thor},
    family::{Choice, Family, Inputs, Kind, Layouts, Tile, both_schedulers, schedule, tma_alignment},
    levels::Levels,
};
use crate::catalog::cutlass::releases::RUBIN;
use row::{Context, Reach, Row};
pub use types::{FP4_OUTPUTS, MX_OUTPUTS, MX_TYPES};

/// One family of a row.
#[derive(Clone, Copy)]
struct Part {
    arch_tag: u32,
    levels: Levels,
    kind: Kind,
    team: Team,
    reuses_b: Option<bool>,
    inputs: Inputs,
}

pub fn enumerate(out: &mut Expander) {
    let scope = out.scope;
    let requested = |version, features| scope.architectures.contains(&Arch { version, features });
    let rubin = scope.cutlass_version >= RUBIN && scope.architectures.iter().any(|arch| arch.version == 107);
    let lacks_integers = [100, thor(scope)].iter().any(|&version| requested(version, Features::Family))
        || requested(103, Features::Specific)
        || (rubin && requested(107, Features::Family));
    // Like all of Blackwell's, SM107's own kernels need a target with its suffix.
    let rubin_by_suffix = requested(107, Features::Specific) || requested(107, Features::Family);
    for row in tables::rows().filter(|row| row.reach != Reach::Only(107) || rubin_by_suffix) {
        let (arch_tag, last) = match row.reach {
            Reach::GenerationOrRubin if rubin => (107, 107),
            Reach::Generation | Reach::GenerationOrRubin => (100, thor(scope)),
            Reach::Only(version) => (version, version),
        };
        if scope.cutlass_version < row.since || !out.aim([arch_tag, last], row.cuda) {
            continue;
        }
        if row.reach == Reach::GenerationOrRubin {
            out.share_with_thor();
        }
        if row.integer && lacks_integers {
            out.rule_out("its s8 instructions need --architectures such as 100a, without 100f, 103a, 107f or Thor's f");
        }
        let levels = Levels::new(scope, [row.level, row.level, 9999]);
        for (&kind, &team, &reuses_b) in iproduct!(row.kinds, row.teams, row.reuses_b) {
            let context = Context { kind, variety: levels.variety, cuda: [0, 1].map(|i| scope.cuda_version[i]), rubin };
            for inputs in (row.inputs)(&context) {
                expand(out, row, Part { arch_tag, levels, kind, team, reuses_b, inputs });
            }
        }
    }
}

fn expand(out: &mut Expander, row: &Row, part: Part) {
    let (Part { arch_tag, kind, inputs, .. }, release) = (part, out.scope.cutlass_version);
    let mut outputs = (row.outputs)(inputs);
    outputs.iter_mut().for_each(|output| output.alignment = row.output_alignment.unwrap_or(output.alignment));

    let rules = row.rules.iter().filter(|rule| rule.since <= release).map(|rule| rule.holds).collect_vec();
    let obeys = |choice: &Choice| {
        // To limit their number, block-scaled kernels have stream-K only if they make scale factors.
        (!choice.schedule.stream_k || inputs.scaling.is_none() || choice.output.vector.is_some())
            && rules.iter().all(|holds| holds(kind, inputs, choice))
    };

    let mut clusters = row.clusters.at(part.team, part.levels.clusters);
    // The default set's cluster is the first that can be made.
    clusters.sort_by_key(|&cluster| out.thor_obstacle(cluster).is_some());
    let every_cluster = out.scope.full || row.every_cluster.is_some_and(|since| since <= release);
    let is_first = |choice: &Choice| {
        let mut earlier = clusters.iter().take_while(|&&cluster| cluster != choice.cluster);
        !earlier.any(|&cluster| obeys(&Choice { cluster, ..*choice }))
    };

    let tiles = tiles(row, part);
    let family = Family {
        since: if arch_tag == 107 { RUBIN } else { row.since },
        arch_tag,
        kind,
        inputs,
        outputs: &outputs,
        tiles: &tiles,
        clusters: &clusters,
        layouts: &layouts(row, part),
        schedules: &schedules(row, part),
        warps: [if part.reuses_b.is_some() { 2 } else { 4 }, 1, 1],
        admits: &|choice| obeys(choice) && (every_cluster || is_first(choice)),
    };
    if !row.blockwise {
        return out.expand(&family);
    }
    for &tile in &tiles {
        let [m, n, k] = tile.shape;
        for &block in out.first_or_all(&[[m, n, k], [1, n, k], [m, 1, k]]) {
            out.expand(&Family { inputs: inputs.scaled(Scaling::Blockwise { block }), tiles: &[tile], ..family });
        }
    }
}

fn tiles(row: &Row, Part { kind, team, levels, reuses_b, inputs, .. }: Part) -> Vec<Tile> {
    let dense = inputs.instruction_depth();
    let [depth, k] = row.depths.unwrap_or([if kind == Kind::SparseGemm { 2 * dense } else { dense }, 4 * dense]);
    let uses_of_b = if reuses_b == Some(true) { 2 } else { 1 };
    let shapes = row.instructions.at(team, levels.instructions).into_iter();
    shapes.map(|[m, n]| Tile { shape: [uses_of_b * m, n, k], instruction: [m, n, depth] }).collect()
}

fn layouts(row: &Row, Part { kind, inputs, .. }: Part) -> Vec<Layouts> {
    let usual = |of| Layouts::new(kind, of, [inputs.a, inputs.b].map(tma_alignment));
    let each = iproduct!(row.layouts, row.conjugates).map(|(&of, &conjugate)| Layouts { conjugate, ..usual(of) });
    match row.input_alignments {
        None => each.collect(),
        Some(own) => iproduct!(own(inputs), each).map(|(alignments, each)| Layouts { alignments, ..each }).collect(),
    }
}

fn schedules(row: &Row, Part { kind, team, reuses_b, inputs, .. }: Part) -> Vec<Schedule> {
    let prefetches: &[Option<Prefetch>] =
        if row.reach == Reach::Only(103) { &[None, Some(Prefetch::Off), Some(Prefetch::Tma)] } else { &[None] };
    let has_stream_k = row.stream_k && (inputs.scaling.is_none() || kind != Kind::GroupedGemm);
    iproduct!(row.mainloops, row.epilogues, prefetches)
        .flat_map(|(&mainloop, &store, &prefetch)| {
            both_schedulers(Schedule { prefetch, reuses_b, ..schedule(mainloop, team, store) })
        })
        .filter(|schedule| has_stream_k || !schedule.stream_k)
        .collect()
}
