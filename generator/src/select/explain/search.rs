//! Looks for kernels beyond what a request covers.

use anyhow::Result;
use itertools::Itertools;
use strum::VariantArray;
use tilegen_manifest::{Arch, Backend, ConvKind, Kernel, Operation, cutlass::Release};

use crate::{
    catalog::{self, Level, Scope, Sink, cutlass::releases},
    request::{Request, filter::Filter},
};

/// Later than any release that a table asks for.
const LATEST_CUDA: [u32; 3] = [99, 0, 0];

/// Those that can be asked for together with no loss of kernels.
pub fn main_architectures() -> Vec<Arch> {
    Arch::known().filter(|arch| arch.version < 100 || [100, 120].map(Arch::specific).contains(arch)).collect()
}

pub struct Finding {
    pub kernel: Kernel,
    /// What keeps it out of the search that was asked for.
    pub obstacles: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub struct Search<'a> {
    scope: Scope<'a>,
    backends: Vec<Backend>,
    /// The architectures before any widening.
    requested: Vec<Arch>,
}

/// What can hide a kernel, in the order in which it is lifted.
#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Limit {
    Operations,
    ConvKinds,
    DefaultSet,
    Backends,
    CudaVersion,
    NewerCutlass,
    Architectures,
    Level,
    /// Asking for 107 renames kernels of 100a.
    Rubin,
    /// Late, since asking for some of them removes kernels of 100a.
    BlackwellVariants,
    OlderCutlass,
}

impl<'a> Search<'a> {
    pub fn of(request: &'a Request) -> Self {
        Self { scope: request.scope(), backends: request.searched_backends(), requested: request.architectures.clone() }
    }

    /// Up to `count` kernels that match, from the narrowest search that has any.
    pub fn find_anywhere(&self, pattern: &Filter, count: usize) -> Result<Vec<Finding>> {
        let mut lifted = Vec::new();
        let mut findings = self.find(pattern, count);
        for &limit in Limit::VARIANTS {
            if findings.is_empty() && self.without([limit]) != *self {
                lifted.push(limit);
                findings = self.without(lifted.clone()).find(pattern, count);
            }
        }
        findings.into_iter().map(|finding| self.blame(finding, lifted.clone())).collect()
    }

    /// How many kernels would match in a release, all else being the same.
    pub fn count_in_cutlass(&self, cutlass_version: Release, pattern: &Filter) -> usize {
        let search = Self { scope: Scope { cutlass_version, ..self.scope.clone() }, ..self.clone() };
        let findings = search.find(pattern, usize::MAX);
        findings.iter().filter(|finding| finding.obstacles.is_empty()).count()
    }

    /// Adds to `finding` those of the `lifted` limits that hide it.
    fn blame(&self, mut finding: Finding, mut lifted: Vec<Limit>) -> Result<Finding> {
        let name = Filter::exactly(&finding.kernel.name)?;
        let all_but = |lifted: &[Limit], limit| self.without(lifted.iter().copied().filter(|&other| other != limit));
        // Idle limits go first, since lifting one can change what another asks: Thor needs a later CUDA than 100a.
        for limit in lifted.clone().into_iter().rev() {
            if let Some(nearer) = all_but(&lifted, limit).find(&name, 1).pop() {
                finding = nearer;
                lifted.retain(|&other| other != limit);
            }
        }
        let reasons = lifted.iter().map(|&limit| all_but(&lifted, limit).describe(limit, &finding.kernel, &name));
        finding.obstacles.extend(reasons.collect_vec());
        Ok(finding)
    }

    fn without(&self, limits: impl IntoIterator<Item = Limit>) -> Self {
        let mut wider = self.clone();
        for limit in limits {
            match limit {
                Limit::Operations => wider.scope.operations = Operation::VARIANTS.to_vec(),
                Limit::ConvKinds => wider.scope.conv_kinds = ConvKind::VARIANTS.to_vec(),
                Limit::DefaultSet => wider.scope.full = true,
                Limit::Backends => wider.backends = Backend::VARIANTS.to_vec(),
                Limit::CudaVersion => wider.scope.cuda_version = LATEST_CUDA,
                Limit::NewerCutlass => wider.scope.cutlass_version = releases::LATEST,
                Limit::OlderCutlass => wider.scope.cutlass_version = releases::OLDEST,
                Limit::Rubin => wider.scope.architectures = vec![Arch::specific(107)],
                Limit::Architectures => wider.scope.architectures = main_architectures(),
                Limit::BlackwellVariants => {
                    wider.scope.architectures = Arch::known().filter(|arch| arch.version != 107).collect()
                }
                Limit::Level => wider.scope.instantiation_level = Level::Digits(9999),
            }
        }
        wider
    }

    /// Says how `limit`, the only one in the way, hides `kernel`.
    fn describe(&self, limit: Limit, kernel: &Kernel, name: &Filter) -> String {
        match limit {
            Limit::Operations => format!("--operations does not have {}", kernel.operation),
            Limit::ConvKinds => format!("--conv-kinds does not have {}", kernel.conv_kind.iter().join("")),
            Limit::DefaultSet => "it is not in the default set, so --kernels has to name it".to_owned(),
            Limit::Backends => format!("it needs --backend {}", kernel.backend()),
            Limit::CudaVersion => {
                let releases = (11..=13).cartesian_product(0..=9).collect_vec();
                let too_old = |&(major, minor): &(u32, u32)| {
                    self.misses(name, Scope { cuda_version: [major, minor, 0], ..self.scope.clone() })
                };
                let (major, minor) = releases[releases.partition_point(too_old).min(releases.len() - 1)];
                let version = self.scope.cuda_version.iter().join(".");
                format!("it needs CUDA {major}.{minor}, and the selection is for {version} (--cuda-version)")
            }
            Limit::NewerCutlass | Limit::OlderCutlass => {
                let has_it = |&cutlass_version: &_| !self.misses(name, Scope { cutlass_version, ..self.scope.clone() });
                let needed = match limit {
                    Limit::NewerCutlass => format!("{} or later", releases::known().find(has_it).iter().join("")),
                    _ => format!("{} or earlier", releases::known().take_while(has_it).last().iter().join("")),
                };
                let version = self.scope.cutlass_version;
                format!(
                    "it needs CUTLASS {needed}, and the selection is for {version} (--cutlass or --cutlass-version)"
                )
            }
            Limit::Architectures | Limit::Rubin | Limit::BlackwellVariants => {
                let own = match &kernel.architectures[..] {
                    [first, _, _, _, ..] => format!("{first} or one of several later ones"),
                    few => few.iter().join(" or "),
                };
                format!("it needs architecture {own}, and --architectures is {}", self.requested.iter().join(","))
            }
            Limit::Level => format!("it needs --instantiation-level {:04}, or higher digits", self.lowest_level(name)),
        }
    }

    /// Lowers one digit after another as far as it goes.
    fn lowest_level(&self, name: &Filter) -> u32 {
        [1, 10, 100, 1000].into_iter().fold(9999, |level, place| {
            let levels = (0..=9).map(|digit| level - (9 - digit) * place).filter(|&level| level > 0).collect_vec();
            let too_low = |&level: &u32| {
                self.misses(name, Scope { instantiation_level: Level::Digits(level), ..self.scope.clone() })
            };
            levels.get(levels.partition_point(too_low)).copied().unwrap_or(level)
        })
    }

    fn misses(&self, name: &Filter, scope: Scope<'a>) -> bool {
        Self { scope, ..self.clone() }.find(name, 1).is_empty()
    }

    /// Kernels that are offered, or else those that are ruled out.
    fn find(&self, pattern: &Filter, count: usize) -> Vec<Finding> {
        let mut finder = Finder { pattern, count, offered: Vec::new(), ruled_out: Vec::new() };
        for &backend in &self.backends {
            catalog::enumerate(backend, &self.scope, &mut finder);
        }
        if finder.offered.is_empty() { finder.ruled_out } else { finder.offered }
    }
}

struct Finder<'a> {
    pattern: &'a Filter,
    count: usize,
    offered: Vec<Finding>,
    ruled_out: Vec<Finding>,
}

impl Sink for Finder<'_> {
    fn wanted(&self) -> Option<String> {
        self.pattern.as_regex()
    }

    fn offer(&mut self, name: &str, kernel: &dyn Fn() -> Kernel) {
        if self.offered.len() < self.count && self.pattern.first_match(name).is_some() {
            self.offered.push(Finding { kernel: kernel(), obstacles: Vec::new() });
        }
    }

    fn rule_out(&mut self, name: &str, kernel: &dyn Fn() -> Kernel, reason: &dyn Fn() -> String) {
        if self.ruled_out.len() < self.count && self.pattern.first_match(name).is_some() {
            let kernel = Kernel { architectures: Vec::new(), ..kernel() };
            self.ruled_out.push(Finding { kernel, obstacles: vec![reason()] });
        }
    }
}
