//! Finds the kernel that serves each row of a problem file on each architecture.
//!
//! It is the native kernel that was fitted to the row. Where there is none, or the row is outside the native range, the
//! other kernels compete for it.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use itertools::Itertools;
use tilegen_manifest::{Arch, Backend, ConvKind, DataType, Design, Kernel, Operation, Problem, Row};

use super::{
    cost::{Cost, Speed, cost, is_in_native_range},
    takes::{is_within_adapter_limits, takes},
    walk::{Catalogues, Walk, each_offer},
};
use crate::{
    catalog::{NamedProblem, Scope},
    request::{Request, filter::Filter},
};

/// How many CUTLASS kernels a row gets on each architecture: the best, and the runners-up for shapes near it.
const PICKS: usize = 3;

#[derive(Default)]
pub struct Served {
    pub rows: Vec<Row>,
    pub gaps: Vec<Gap>,
    /// The CUTLASS kernels that the rows need, if no filter selects them.
    pub picked: Vec<Kernel>,
}

/// A row, by its place, that no selected kernel takes on an architecture.
#[derive(Clone, Copy)]
pub struct Gap {
    pub row: usize,
    pub architecture: Arch,
}

pub fn serve(request: &Request, (include, exclude): &(Filter, Filter), walk: &Walk) -> Served {
    if request.problems.is_empty() {
        return Served::default();
    }
    let is_selected = |name: &str| include.first_match(name).is_some() && exclude.first_match(name).is_none();
    let scope = &walk.catalogues.scope;
    let mut shared = HashMap::new();
    let rows = request.problems.iter().enumerate().map(|(place, NamedProblem { name, problem })| {
        let own = Arc::new(fitted(&walk.catalogues, place, is_selected));
        Row { name: name.clone(), problem: *problem, kernels: shared.entry(own.clone()).or_insert(own).clone() }
    });
    let rows = rows.collect_vec();

    let mut contests = Contests::new(&rows, &scope.architectures);
    if contests.all.is_empty() {
        return Served { rows, ..Served::default() };
    }
    if request.is_filtered() {
        walk.replay(&mut |_, kernel| contests.enter(kernel()));
    } else if request.searched_backends().contains(&Backend::Cutlass) {
        let mut scope = scope.clone();
        scope.operations.retain(|operation| matches!(operation, Operation::Conv2d | Operation::Conv3d));
        scope.conv_kinds.retain(|&kind| rows.iter().any(|row| row.problem.conv_kind == kind));
        if !scope.operations.is_empty() && !scope.conv_kinds.is_empty() {
            each_offer(Backend::Cutlass, &Scope { full: true, ..scope }, |name, kernel| {
                is_selected(name).then(|| contests.enter(kernel()));
            });
        }
    }
    contests.decide(rows, !request.is_filtered())
}

/// The planner's first choice on each architecture, for one of the scope's problems.
fn fitted(catalogues: &Catalogues, place: usize, is_selected: impl Fn(&str) -> bool) -> BTreeMap<Arch, String> {
    let (scope, problem) = (&catalogues.scope, catalogues.scope.problems[place].problem);
    let mut kernels = BTreeMap::new();
    catalogues.each_untuned(place, |name, kernel| {
        let Some(kernel) = is_selected(name).then(kernel).filter(|kernel| takes(kernel, &problem)) else { return };
        for &architecture in scope.architectures.iter().filter(|&&it| is_compiled_for(&kernel, it)) {
            kernels.entry(architecture).or_insert_with(|| name.to_owned());
        }
    });
    kernels
}

/// `90` and `90a` name the same GPUs.
pub(super) fn is_compiled_for(kernel: &Kernel, architecture: Arch) -> bool {
    kernel.architectures.iter().any(|own| own.version == architecture.version)
}

/// The kernels that take one row on one architecture.
struct Contest {
    place: Gap,
    problem: Problem,
    /// The first two.
    native: Vec<Rc<Kernel>>,
    /// The best few, in order.
    cutlass: Vec<(Cost, Rc<Kernel>)>,
}

/// What a kernel and a problem must agree in: the pass, the types, and the channels and filter if it has them built in.
type Kind = (ConvKind, [DataType; 3], Option<(u32, [u32; 3])>);

struct Contests {
    all: Vec<Contest>,
    /// So that a kernel is not tried on each of many rows.
    by_kind: HashMap<Kind, Vec<usize>>,
}

impl Contests {
    fn new(rows: &[Row], architectures: &[Arch]) -> Self {
        let (mut all, mut by_kind) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for ((row, Row { problem, kernels, .. }), &architecture) in
            rows.iter().enumerate().cartesian_product(architectures)
        {
            if kernels.contains_key(&architecture) && is_in_native_range(problem) {
                continue;
            }
            let types = [problem.input, problem.filter, problem.output].map(|tensor| tensor.element);
            for geometry in [None, Some((problem.c, problem.filter_size))] {
                by_kind.entry((problem.conv_kind, types, geometry)).or_default().push(all.len());
            }
            let (native, cutlass) = Default::default();
            all.push(Contest { place: Gap { row, architecture }, problem: *problem, native, cutlass });
        }
        Self { all, by_kind }
    }

    fn enter(&mut self, kernel: Kernel) {
        let (Some(rules), Some(conv_kind)) = (&kernel.takes, kernel.conv_kind) else { return };
        let types = [rules.input, rules.filter, rules.output].map(|rule| rule.element);
        let Some(places) = self.by_kind.get(&(conv_kind, types, rules.channels.zip(rules.filter_size))) else { return };
        let kernel = Rc::new(kernel);
        for &place in places {
            let Contest { place, problem, native, cutlass } = &mut self.all[place];
            if !is_compiled_for(&kernel, place.architecture) || !takes(&kernel, problem) {
                continue;
            }
            match &kernel.design {
                Design::Native(_) if native.len() < 2 => native.push(kernel.clone()),
                Design::Cutlass(design) if is_within_adapter_limits(&kernel, problem) => {
                    let cost = cost(&kernel, Speed::of(design), problem);
                    cutlass.insert(cutlass.partition_point(|(other, _)| *other <= cost), (cost, kernel.clone()));
                    cutlass.truncate(PICKS);
                }
                _ => {}
            }
        }
    }

    fn decide(self, mut rows: Vec<Row>, picks: bool) -> Served {
        let (mut gaps, mut picked) = (Vec::new(), Vec::new());
        for Contest { place, native, cutlass, .. } in self.all {
            let kernels = &mut rows[place.row].kernels;
            let has_native = kernels.contains_key(&place.architecture) || !native.is_empty();
            match (cutlass.first(), &native[..]) {
                (Some((cost, best)), _) if !has_native || !cost.ranks_below_native => {
                    Arc::make_mut(kernels).insert(place.architecture, best.name.clone());
                    picked.extend(cutlass.into_iter().map(|(_, kernel)| kernel).filter(|_| picks));
                }
                (_, [only]) => {
                    Arc::make_mut(kernels).entry(place.architecture).or_insert_with(|| only.name.clone());
                }
                _ if !has_native => gaps.push(place),
                // The fitted kernel stays. If a filter left it out, the registry's cost model picks among the others.
                _ => {}
            }
        }
        let picked = picked.iter().unique_by(|kernel| &kernel.name).map(|kernel| Kernel::clone(kernel)).collect();
        Served { rows, gaps, picked }
    }
}
