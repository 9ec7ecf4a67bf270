//! Runs the catalogues through a request's filters.

use tilegen_manifest::{Backend, Kernel};

use crate::{
    catalog::{self, Scope, Sink, native},
    request::filter::Filter,
};

/// Which of a catalogue's offers were selected, so that they can be walked again without matching names.
pub struct Walk<'a> {
    pub catalogues: Catalogues<'a>,
    wanted: Option<String>,
    verdicts: Vec<bool>,
    pub count: usize,
    /// Whether each item of the filter has matched something.
    pub live: Vec<bool>,
}

/// What is walked.
pub struct Catalogues<'a> {
    pub scope: Scope<'a>,
    backends: Vec<Backend>,
    /// Empty if it is not among the backends.
    native: native::Catalogue,
}

impl<'a> Catalogues<'a> {
    fn new(scope: Scope<'a>, backends: Vec<Backend>) -> Self {
        let native = if backends.contains(&Backend::Native) { native::Catalogue::new(&scope) } else { <_>::default() };
        Self { scope, backends, native }
    }

    fn offer_all(&self, sink: &mut dyn Sink) {
        for &backend in &self.backends {
            match backend {
                Backend::Native => self.native.offer_all(sink),
                _ => catalog::enumerate(backend, &self.scope, sink),
            }
        }
    }

    /// Visits the native kernels that an untuned build has for one of the scope's problems.
    pub fn each_untuned(&self, problem: usize, visit: impl FnMut(&str, &dyn Fn() -> Kernel)) {
        self.native.offer_untuned(problem, &mut Visitor(visit));
    }
}

impl<'a> Walk<'a> {
    /// Visits each selected name.
    pub fn new(
        scope: Scope<'a>,
        backends: Vec<Backend>,
        (include, exclude): &(Filter, Filter),
        visit: &mut dyn FnMut(&str),
    ) -> Self {
        let live = vec![false; include.items.len()];
        let mut selector = Selector { include, exclude, live, verdicts: Vec::new(), visit };
        let catalogues = Catalogues::new(scope, backends);
        catalogues.offer_all(&mut selector);
        let Selector { live, verdicts, .. } = selector;
        let count = verdicts.iter().filter(|&&selected| selected).count();
        Self { catalogues, wanted: include.as_regex(), verdicts, count, live }
    }

    /// Visits each kernel's place in the selection, with a function that makes it.
    pub fn replay(&self, visit: &mut dyn FnMut(usize, &dyn Fn() -> Kernel)) {
        self.catalogues.offer_all(&mut Replay { walk: self, offers: 0, count: 0, visit });
    }
}

/// Visits all that a backend offers: a name, and a function that makes the kernel.
pub fn each_offer(backend: Backend, scope: &Scope, visit: impl FnMut(&str, &dyn Fn() -> Kernel)) {
    catalog::enumerate(backend, scope, &mut Visitor(visit));
}

struct Visitor<F>(F);

impl<F: FnMut(&str, &dyn Fn() -> Kernel)> Sink for Visitor<F> {
    fn offer(&mut self, name: &str, kernel: &dyn Fn() -> Kernel) {
        self.0(name, kernel)
    }
}

struct Selector<'a> {
    include: &'a Filter,
    exclude: &'a Filter,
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
    walk: &'a Walk<'a>,
    offers: usize,
    count: usize,
    visit: &'a mut dyn FnMut(usize, &dyn Fn() -> Kernel),
}

impl Sink for Replay<'_> {
    fn wanted(&self) -> Option<String> {
        self.walk.wanted.clone()
    }

    fn offer(&mut self, _: &str, kernel: &dyn Fn() -> Kernel) {
        if self.walk.verdicts[self.offers] {
            (self.visit)(self.count, kernel);
            self.count += 1;
        }
        self.offers += 1;
    }
}
