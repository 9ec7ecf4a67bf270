//! The errors and warnings about a selection. Each piece of advice has been tried before it is given.

use std::fmt::Write;

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Activation, Arch, Backend, Problem, Row};

use super::{NATIVE_RANGE, Selection, cost, explain, rows::Gap};
use crate::{
    bad_input,
    catalog::cutlass::releases,
    input::{counted, some_of},
    request::{Request, problems::NamedProblem},
};

/// The most warnings of one kind, and the most rows that get a line each.
const SHOWN: usize = 20;

const BOTH_BACKENDS: [Backend; 2] = [Backend::Native, Backend::Cutlass];

pub fn on_filters(request: &Request, selection: &Selection) -> Result<()> {
    if request.searched_backends().contains(&Backend::Cutlass) {
        releases::warnings(request.cutlass_version, &request.scope()).for_each(|line| eprintln!("warning: {line}"));
    }
    let has_dead_items = request.is_filtered() && selection.walk.live.contains(&false);
    let mut warnings = Vec::new();
    if selection.count() == 0 && !request.allow_empty {
        return Err(bad_input!(
            "{}",
            match request.is_for_rows_alone() {
                true => describe_gaps(request, &selection.rows, &selection.gaps, "--allow-empty")?,
                false => explain::why_empty(request, &selection.include)?,
            }
        ));
    } else if has_dead_items {
        let items = selection.include.items.iter().zip(&selection.walk.live);
        let mut dead = items.filter(|(_, live)| !**live).map(|(item, _)| &item.text);
        warnings.extend(dead.by_ref().take(SHOWN).map(|item| explain::dead_item(item)));
        warnings.extend(Some(dead.count()).filter(|&more| more > 0).map(|more| format!("and {more} more like these")));
    }
    warnings.into_iter().chain(explain::missing_operations(request)).for_each(|line| eprintln!("warning: {line}"));
    Ok(())
}

pub fn on_rows(request: &Request, rows: &[Row], gaps: &[Gap]) -> Result<()> {
    let serves_nothing = rows.iter().all(|row| row.kernels.is_empty());
    if gaps.is_empty() {
    } else if request.allow_unserved || request.allow_empty && serves_nothing {
        eprintln!("warning: {}", describe_gaps(request, rows, gaps, "")?);
    } else {
        return Err(bad_input!("{}", describe_gaps(request, rows, gaps, "--allow-unserved")?));
    }
    note_rows_outside_native_range(request, rows)
}

fn note_rows_outside_native_range(request: &Request, rows: &[Row]) -> Result<()> {
    let is_native = |row: &&Row| row.kernels.values().any(|name| super::backend_of(name) == Backend::Native);
    let outside = rows.iter().filter(|row| !cost::is_in_native_range(&row.problem)).filter(is_native).collect_vec();
    if outside.is_empty() {
        return Ok(());
    }
    eprintln!("note: {NATIVE_RANGE}, so {} may be slower than with cuDNN", names(outside.iter().copied()));
    if !request.searched_backends().contains(&Backend::Cutlass) {
        let wider = Request { backends: BOTH_BACKENDS.into(), ..for_rows(request, outside.into_iter().take(SHOWN)) };
        let rows = Selection::of(&wider, &mut |_| {})?.rows;
        let better = rows.iter().filter(|row| !is_native(row)).collect_vec();
        if !better.is_empty() {
            eprintln!("  help: --backend native,cutlass selects better kernels for {}", names(better));
        }
    }
    Ok(())
}

/// `permit` is the flag that would turn the error into a warning, if it is an error.
fn describe_gaps(request: &Request, rows: &[Row], gaps: &[Gap], permit: &str) -> Result<String> {
    let by_row = gaps.iter().sorted_by_key(|gap| gap.row).chunk_by(|gap| gap.row);
    let unserved = by_row.into_iter().map(|(row, gaps)| (&rows[row], gaps.map(|gap| gap.architecture).join(",")));
    let unserved = unserved.collect_vec();
    let mut message = format!("no selected kernel takes {}", counted(unserved.len(), "row"));
    for (Row { name, problem, .. }, architectures) in unserved.iter().take(SHOWN) {
        write!(message, "\n  `{name}` ({}) on {architectures}: {}", problem.conv_kind, summary(problem))?;
    }
    if unserved.len() > SHOWN {
        write!(message, "\n  and {} more", unserved.len() - SHOWN)?;
    }
    let shown = unserved.iter().take(SHOWN).map(|(row, _)| *row).collect_vec();
    let advice = remedy(request, &shown)?.or_else(|| fewer_architectures(request, gaps));
    let advice = advice.unwrap_or_else(|| "no backend has a kernel for such a row; change or remove it".to_owned());
    write!(message, "\n  help: {advice}")?;
    if !permit.is_empty() {
        write!(message, "\n  help: {permit} makes this a warning")?;
    }
    Ok(message)
}

/// What tells a problem from the usual ones.
fn summary(problem: &Problem) -> String {
    let Problem { input, filter, output, accumulator, groups, epilogue, .. } = *problem;
    let tensors = [input, filter, output];
    let parts = [
        Some(problem.operation().to_string()),
        Some(tensors.iter().map(|tensor| tensor.element).dedup().join(" and ")),
        Some(format!("sums in {accumulator}")),
        Some(tensors.iter().map(|tensor| tensor.layout).dedup().join(" and ")),
        (groups > 1).then(|| format!("{groups} groups")),
        epilogue.bias.map(|element| format!("{element} bias")),
        epilogue.scale.map(|element| format!("{element} scale")),
        (epilogue.activation != Activation::None).then(|| epilogue.activation.to_string()),
    ];
    parts.into_iter().flatten().join(", ")
}

/// The fewest changes of flags that serve the most of `rows`, if any serve one.
fn remedy(request: &Request, rows: &[&Row]) -> Result<Option<String>> {
    type Change = (&'static str, fn(&mut Request));
    let changes: [(bool, Change); 4] = [
        (!request.operations.is_empty(), ("leave out --operations", |it| it.operations.clear())),
        (!request.exclude_kernels.is_empty(), ("leave out --exclude-kernels", |it| it.exclude_kernels.clear())),
        (request.is_filtered(), ("leave out the filter", |it| (it.kernels, it.filter_file) = Default::default())),
        (request.backends != BOTH_BACKENDS, ("pass --backend native,cutlass", |it| it.backends = BOTH_BACKENDS.into())),
    ];
    let mut best = (Vec::new(), String::new());
    for changes in changes.into_iter().filter_map(|(applies, change)| applies.then_some(change)).powerset().skip(1) {
        let mut changed = for_rows(request, rows.iter().copied());
        changes.iter().for_each(|(_, change)| change(&mut changed));
        let gaps = Selection::of(&changed, &mut |_| {})?.gaps;
        let served = (0..rows.len()).filter(|&row| gaps.iter().all(|gap| gap.row != row)).collect_vec();
        if served.len() > best.0.len() {
            best = (served, changes.iter().map(|(text, _)| text).join(" and "));
        }
    }
    let (served, advice) = best;
    Ok((!served.is_empty()).then(|| format!("for {}, {advice}", names(served.into_iter().map(|row| rows[row])))))
}

fn fewer_architectures(request: &Request, gaps: &[Gap]) -> Option<String> {
    let is_whole = |architecture: &Arch| gaps.iter().all(|gap| gap.architecture != *architecture);
    let whole = request.sorted_architectures().into_iter().filter(is_whole).join(",");
    (!whole.is_empty()).then(|| format!("every row has a kernel with --architectures {whole}"))
}

fn names<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    some_of(rows.into_iter().map(|row| &row.name).dedup().map(|name| format!("`{name}`")))
}

pub fn for_rows<'a>(request: &Request, rows: impl IntoIterator<Item = &'a Row>) -> Request {
    let problems = rows.into_iter().map(|row| NamedProblem { name: row.name.clone(), problem: row.problem }).collect();
    Request { problems, ..request.clone() }
}
