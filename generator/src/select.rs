//! Runs the catalogues through a request's filters.

use anyhow::Result;
use tilegen_manifest::{Backend, Kernel};

use crate::{
    Request, bad_input,
    catalog::{self, Scope, Sink, cutlass::releases},
    explain,
    filter::Filter,
};

const MAX_WARNINGS: usize = 20;

/// Which of a catalogue's offers were selected, so that they can be walked again without matching names.
pub struct Selected {
    scope: Scope,
    backends: Vec<Backend>,
    wanted: Option<String>,
    verdicts: Vec<bool>,
    pub count: usize,
}

impl Selected {
    pub fn kernels(&self) -> Vec<Kernel> {
        let mut kernels = Vec::with_capacity(self.count);
        self.replay(&mut |_, kernel| kernels.push(kernel()));
        kernels
    }

    /// Visits each kernel's place in the selection, with a function that makes it.
    pub fn replay(&self, visit: &mut dyn FnMut(usize, &dyn Fn() -> Kernel)) {
        let mut replay = Replay { selected: self, offers: 0, count: 0, visit };
        self.backends.iter().for_each(|&backend| catalog::enumerate(backend, &self.scope, &mut replay));
    }
}

/// Visits each selected name.
pub fn names(request: &Request, visit: &mut dyn FnMut(&str)) -> Result<Selected> {
    let (include, exclude) = request.filters()?;
    let live = vec![false; include.items.len()];
    let mut selector = Selector { include: &include, exclude: &exclude, live, verdicts: Vec::new(), visit };
    let (scope, backends) = (request.scope(), request.searched_backends());
    if backends.contains(&Backend::Cutlass) {
        releases::warnings(request.cutlass_version, &scope).for_each(|warning| eprintln!("warning: {warning}"));
    }
    backends.iter().for_each(|&backend| catalog::enumerate(backend, &scope, &mut selector));
    let count = selector.verdicts.iter().filter(|&&selected| selected).count();
    if count == 0 && !request.allow_empty {
        return Err(bad_input!("{}", explain::why_empty(request, &include)?));
    }
    let dead = include.items.iter().zip(selector.live).filter(|(_, live)| !live && request.is_filtered());
    let dead = dead.map(|(item, _)| format!("`{}` matches no kernel; `tilegen explain` tells why", item.text));
    let mut warnings = dead.chain(explain::unserved_rows(request));
    warnings.by_ref().take(MAX_WARNINGS).for_each(|warning| eprintln!("warning: {warning}"));
    if let more @ 1.. = warnings.count() {
        eprintln!("warning: and {more} more like these");
    }
    Ok(Selected { scope, backends, wanted: include.as_regex(), verdicts: selector.verdicts, count })
}

struct Selector<'a> {
    include: &'a Filter,
    exclude: &'a Filter,
    /// Whether each item of `include` has matched something.
    live: Vec<bool>,
    verdicts: Vec<bool>,
    visit: &'a mut dyn FnMut(&str),
}

impl Sink for Selector<'_> {
    fn wanted(&self) -> Option<String> {
        self.include.as_regex()
    }

    fn offer(&mut self, name: &str, _: &dyn Fn() -> Kernel) {
        let mut included = false;
        self.include.each_match(name, |item| {
            included = true;
            self.live[item] = true;
        });
        let selected = included && self.exclude.first_match(name).is_none();
        self.verdicts.push(selected);
        if selected {
            (self.visit)(name);
        }
    }
}

struct Replay<'a> {
    selected: &'a Selected,
    offers: usize,
    count: usize,
    visit: &'a mut dyn FnMut(usize, &dyn Fn() -> Kernel),
}

impl Sink for Replay<'_> {
    fn wanted(&self) -> Option<String> {
        self.selected.wanted.clone()
    }

    fn offer(&mut self, _: &str, kernel: &dyn Fn() -> Kernel) {
        if self.selected.verdicts[self.offers] {
            (self.visit)(self.count, kernel);
            self.count += 1;
        }
        self.offers += 1;
    }
}
