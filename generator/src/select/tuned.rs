//! Turns the winners of `tilegen tune` into kernels and choices.
//!
//! A tuned problem counts as a row. On an architecture where it has no winner that holds, it gets its untuned kernels.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Arch, Backend, Choice, Kernel, Manifest, Problem, Row};

use super::{
    Selection, report,
    rows::{Gap, is_compiled_for},
    walk::each_offer,
};
use crate::{
    bad_input,
    catalog::{NamedProblem, Scope},
    request::{
        Request,
        filter::Filter,
        tuning::{self, Entry},
    },
};

pub fn manifest(request: &Request, path: &Path) -> Result<Manifest> {
    let entries = selected_entries(request, path)?;
    let winners = winners(request, &entries, path)?;
    let mut whole = Whole::default();
    whole.add_kernels(winners.iter().map(|(_, kernel)| kernel.clone()));
    if request.is_filtered() || !request.problems.is_empty() {
        let selection = Selection::of(request, &mut |_| {})?.within_limit()?;
        if request.is_filtered() {
            report::on_filters(request, &selection)?;
        }
        whole.add_kernels(selection.kernels());
        (whole.rows, whole.gaps) = (selection.rows, selection.gaps);
    }

    let mut known: HashSet<Problem> = whole.rows.iter().map(|row| row.problem).collect();
    let first_tuned_row = whole.rows.len();
    whole.rows.extend(entries.iter().filter(|entry| known.insert(entry.choice.problem)).map(|entry| Row {
        name: entry.name.clone(),
        problem: entry.choice.problem,
        kernels: Default::default(),
    }));
    let mut untuned = Request { kernels: String::new(), filter_file: None, ..request.clone() };
    if untuned.backends.is_empty() && entries.iter().any(|entry| backend_of(entry) == Backend::Cutlass) {
        untuned.backends = vec![Backend::Native, Backend::Cutlass];
    }
    for architecture in request.sorted_architectures() {
        let won = winners.iter().filter(|(entry, _)| entry.target.version == architecture.version);
        whole.award(architecture, &won.map(|(entry, _)| (entry.choice.problem, &entry.choice)).collect());
        whole.serve_the_rest(first_tuned_row, architecture, &untuned)?;
    }
    whole.gaps.retain(|gap| !whole.rows[gap.row].kernels.contains_key(&gap.architecture));
    report::on_rows(request, &whole.rows, &whole.gaps)?;
    let choices = winners.into_iter().map(|(entry, _)| entry.choice.clone()).collect();
    Ok(Manifest { problems: whole.rows, ..request.manifest_of(whole.kernels, choices) })
}

/// Those for the selected architectures, operations and conv kinds.
fn selected_entries(request: &Request, path: &Path) -> Result<Vec<Entry>> {
    let mut entries = tuning::read(path)?;
    if entries.is_empty() {
        return Err(bad_input!("{} has no entry; run `tilegen tune`", path.display()));
    }
    let mut narrow = |flag: &str, wanted: &dyn Fn(&Entry) -> bool, value: fn(&Entry) -> String| {
        let others = entries.extract_if(.., |entry| !wanted(entry)).map(|entry| value(&entry)).unique().join(",");
        if entries.is_empty() {
            return Err(bad_input!("{} has no entry that {flag} selects; it has {others}", path.display()));
        } else if !others.is_empty() {
            eprintln!("note: leaving out the entries tuned for {others}, which {flag} does not name");
        }
        Ok(())
    };
    let Scope { architectures, operations, conv_kinds, .. } = request.scope();
    let has_target = |entry: &Entry| architectures.iter().any(|it| it.version == entry.target.version);
    narrow("--architectures", &has_target, |entry| entry.target.to_string())?;
    let has_operation = |entry: &Entry| operations.contains(&entry.choice.problem.operation());
    narrow("--operations", &has_operation, |entry| entry.choice.problem.operation().to_string())?;
    let has_conv_kind = |entry: &Entry| conv_kinds.contains(&entry.choice.problem.conv_kind);
    narrow("--conv-kinds", &has_conv_kind, |entry| entry.choice.problem.conv_kind.to_string())?;
    Ok(entries)
}

/// The entries that still hold and that no flag leaves out, with their kernels. The others get a line on stderr.
fn winners<'a>(request: &Request, entries: &'a [Entry], path: &Path) -> Result<Vec<(&'a Entry, Kernel)>> {
    let as_tuned = |asked: Arch| {
        entries.iter().map(|entry| entry.target).find(|target| target.version == asked.version).unwrap_or(asked)
    };
    let named = |entry: &Entry| NamedProblem { name: entry.name.clone(), problem: entry.choice.problem };
    let problems = entries.iter().map(named).collect_vec();
    let scope = Scope {
        full: true,
        problems: &problems,
        architectures: request.sorted_architectures().into_iter().map(as_tuned).dedup().collect(),
        ..request.scope()
    };
    let mut found: HashMap<&str, _> = entries.iter().map(|entry| (entry.choice.kernel.as_str(), None)).collect();
    for backend in entries.iter().map(backend_of).unique() {
        each_offer(backend, &scope, |name, kernel| found.get_mut(name).into_iter().for_each(|it| *it = Some(kernel())));
    }

    let (exclude, mut winners) = (Filter::from_list(&request.exclude_kernels)?, Vec::new());
    for entry @ Entry { name, choice: Choice { gpu, kernel: winner, .. }, target, fingerprint, .. } in entries {
        let left_out = |flag| eprintln!("note: {flag} leaves out {winner}, so `{name}` on {} is untuned", gpu.name);
        match found[winner.as_str()].as_ref().filter(|kernel| is_compiled_for(kernel, *target)) {
            _ if exclude.first_match(winner).is_some() => left_out("--exclude-kernels"),
            _ if !request.backends.is_empty() && !request.backends.contains(&backend_of(entry)) => {
                left_out("--backend")
            }
            Some(kernel) if tuning::fingerprint(kernel) == *fingerprint => winners.push((entry, kernel.clone())),
            kernel => eprintln!(
                "warning: {}: the entry for `{name}` on {} is stale, as {winner} {}; using untuned kernels for it until \
                 `tilegen tune` runs again",
                path.display(),
                gpu.name,
                if kernel.is_some() { "has changed since" } else { "is not in the selected catalogue" },
            ),
        }
    }
    Ok(winners)
}

fn backend_of(entry: &Entry) -> Backend {
    super::backend_of(&entry.choice.kernel)
}

/// A manifest's parts, gathered from several selections.
#[derive(Default)]
struct Whole {
    kernels: Vec<Kernel>,
    places: HashMap<String, usize>,
    rows: Vec<Row>,
    gaps: Vec<Gap>,
}

impl Whole {
    fn add_kernels(&mut self, kernels: impl IntoIterator<Item = Kernel>) {
        for kernel in kernels {
            let place = *self.places.entry(kernel.name.clone()).or_insert(self.kernels.len());
            let Some(Kernel { architectures, .. }) = self.kernels.get_mut(place) else {
                self.kernels.push(kernel);
                continue;
            };
            let both = architectures.iter().copied().chain(kernel.architectures);
            *architectures = both.unique_by(|architecture| architecture.version).sorted().collect();
        }
    }

    fn award(&mut self, architecture: Arch, choices: &HashMap<Problem, &Choice>) {
        for row in &mut self.rows {
            if let Some(choice) = choices.get(&row.problem) {
                Arc::make_mut(&mut row.kernels).insert(architecture, choice.kernel.clone());
            }
        }
    }

    /// Gives the rows from `first` on that have no kernel for `architecture` those that `untuned` selects.
    fn serve_the_rest(&mut self, first: usize, architecture: Arch, untuned: &Request) -> Result<()> {
        let rest = (first..self.rows.len()).filter(|&row| !self.rows[row].kernels.contains_key(&architecture));
        let rest = rest.collect_vec();
        if rest.is_empty() {
            return Ok(());
        }
        let request = report::for_rows(untuned, rest.iter().map(|&row| &self.rows[row]));
        let request = Request { architectures: vec![architecture], ..request };
        let selection = Selection::of(&request, &mut |_| {})?;
        self.add_kernels(selection.kernels());
        self.gaps.extend(selection.gaps.iter().map(|gap| Gap { row: rest[gap.row], architecture }));
        for (row, served) in rest.into_iter().zip(selection.rows) {
            Arc::make_mut(&mut self.rows[row].kernels).extend(Arc::unwrap_or_clone(served.kernels));
        }
        Ok(())
    }
}
