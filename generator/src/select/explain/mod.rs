//! Tells why a kernel is in a selection or out of it.
//!
//! No catalogue has to give reasons: the search is widened one flag at a time until the kernel appears.

mod hints;
mod nearest;
mod search;

use std::{fmt::Write, path::Path};

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Backend, Kernel};

use super::Selection;
use crate::{
    bad_input,
    catalog::cutlass::releases,
    input::{self, counted},
    request::{Request, filter::Filter},
};
pub(super) use hints::{dead_item, missing_operations};
use search::{Finding, Search};

/// How many kernels are shown for a pattern or a misspelling.
const EXAMPLES: usize = 3;

#[derive(Debug)]
pub struct Verdict {
    pub kernel: Kernel,
    pub selected: bool,
    /// What selects it, or everything that keeps it out.
    pub reasons: Vec<String>,
}

/// Gives verdicts under one request.
pub struct Judge<'a> {
    request: &'a Request,
    include: Filter,
    exclude: Filter,
    /// The CUTLASS kernels that the rows get, if it is they that choose among them.
    picked: Option<Vec<Kernel>>,
}

impl<'a> Judge<'a> {
    pub fn new(request: &'a Request) -> Result<Self> {
        let (include, exclude) = request.filters()?;
        let picks_cutlass = request.is_for_rows_alone() && request.backends.contains(&Backend::Cutlass);
        let selection = picks_cutlass.then(|| Selection::of(request, &mut |_| {})).transpose()?;
        Ok(Self { request, include, exclude, picked: selection.map(|selection| selection.picked) })
    }

    /// The verdict on the kernel that `text` names, or else on the first few that it matches as a filter. A name that
    /// no table holds is looked up in the manifest in `out`.
    pub fn verdicts(&self, text: &str, out: &Path) -> Result<Vec<Verdict>> {
        let mut verdicts = self.on_matches(&Filter::exactly(text.trim())?)?;
        let pattern = Filter::from_list(text)?;
        if verdicts.is_empty() {
            verdicts = self.on_matches(&pattern)?;
        }
        if verdicts.is_empty() {
            verdicts.extend(in_manifest(&out.join("manifest.json"), text.trim())?);
        }
        if verdicts.is_empty() {
            return Err(bad_input!(
                "no kernel matches `{text}`{}\n  help: for a kernel that came from --problems or --families, give that flag too",
                nearest_names(self.request, &pattern)?
            ));
        }
        Ok(verdicts)
    }

    fn on_matches(&self, pattern: &Filter) -> Result<Vec<Verdict>> {
        let findings = Search::of(self.request).find_anywhere(pattern, EXAMPLES)?;
        Ok(findings.into_iter().map(|finding| self.on(finding)).collect())
    }

    fn on(&self, Finding { kernel, mut obstacles }: Finding) -> Verdict {
        let request = self.request;
        let flag = if request.filter_file.is_some() { "--kernel-filter-file" } else { "--kernels" };
        let (item, exclusion) = (self.include.first_match(&kernel.name), self.exclude.first_match(&kernel.name));
        obstacles.extend(item.is_none().then(|| format!("no item of {flag} matches it")));
        obstacles.extend(exclusion.map(|item| format!("`{}` of --exclude-kernels matches it", item.text)));
        if self.picked.iter().flatten().any(|picked| picked.name == kernel.name) {
            obstacles.clear();
        } else if self.picked.is_some() && kernel.backend() == Backend::Cutlass && obstacles.is_empty() {
            obstacles.push("it is not among the best for a row of --problems, so --kernels has to name it".to_owned());
        }
        let (selected, reasons) = match item.filter(|_| obstacles.is_empty()) {
            Some(item) if request.is_filtered() => (true, vec![format!("`{}` of {flag} matches it", item.text)]),
            Some(_) if request.problems.is_empty() => (true, vec!["it is in the default set".to_owned()]),
            Some(_) => (true, vec!["it serves a row of --problems".to_owned()]),
            None => (false, obstacles),
        };
        Verdict { kernel, selected, reasons }
    }
}

fn in_manifest(path: &Path, name: &str) -> Result<Option<Verdict>> {
    if !path.exists() {
        return Ok(None);
    }
    let kernels = input::read_manifest(path)?.kernels;
    Ok(kernels.into_iter().find(|kernel| kernel.name == name).map(|kernel| Verdict {
        kernel,
        selected: false,
        reasons: vec![format!("it is in {}, but needs the --problems or --families that it came from", path.display())],
    }))
}

/// The error message for a request that selects nothing.
pub(super) fn why_empty(request: &Request, include: &Filter) -> Result<String> {
    let mut message = "no kernel is selected".to_owned();
    let hints = include.items.iter().take(EXAMPLES).filter_map(|item| hints::for_item(&item.text));
    let hints = hints.chain(missing_operations(request)).collect_vec();
    if !hints.is_empty() {
        hints.iter().try_for_each(|hint| write!(message, "\n  why:  {hint}"))?;
    } else if let Some(path) = request.filter_file.as_ref().filter(|_| include.items.is_empty()) {
        write!(message, "\n  why:  {} holds no pattern", path.display())?;
    } else {
        let verdicts = Judge::new(request)?.on_matches(include)?;
        if verdicts.is_empty() {
            let items = include.items.iter().take(EXAMPLES).map(|item| format!("`{}`", item.text)).join(" or ");
            write!(message, "\n  why:  no name matches {items}{}", nearest_names(request, include)?)?;
        }
        for Verdict { kernel, reasons, .. } in verdicts {
            write!(message, "\n  {}\n    is left out: {}", kernel.name, reasons.join("; "))?;
        }
        let search = Search::of(request);
        let [used, latest] = [releases::nearest(request.cutlass_version), releases::LATEST];
        if let [0, count @ (1..)] = [used, latest].map(|release| search.count_in_cutlass(release, include)) {
            write!(
                message,
                "\n  help: with `--cutlass-version {latest}`, the filter matches {}",
                counted(count, "kernel")
            )?;
        }
    }
    Ok(message + "\n  help: `tilegen list --kernels all` shows the names, and --allow-empty permits an empty selection")
}

fn nearest_names(request: &Request, pattern: &Filter) -> Result<String> {
    let names = nearest::names(request, pattern, EXAMPLES)?;
    Ok(if names.is_empty() {
        String::new()
    } else {
        format!("\n  the nearest names are:\n    {}", names.join("\n    "))
    })
}
