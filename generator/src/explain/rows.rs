//! The rows of a problem file that get no kernel.

use itertools::Itertools;
use tilegen_manifest::{Backend, Kernel, Problem};

use crate::{
    Request,
    catalog::{self, Scope, Sink},
};

/// A sentence for each such row, if the selection is the kernels fitted to the rows and nothing else.
pub fn unserved_rows(request: &Request) -> Vec<String> {
    if request.is_filtered() || request.searched_backends() != [Backend::Native] {
        return Vec::new();
    }
    let mut scope = Scope { problems: Vec::new(), ..request.scope() };
    let unserved = request.problems.iter().filter_map(|row| {
        let operation = row.problem.operation();
        if !scope.operations.contains(&operation) {
            return Some(format!("`{}` is a {operation}, which --operations does not have", row.name));
        }
        scope.problems = vec![row.problem];
        let mut any = Any(false);
        catalog::enumerate(Backend::Native, &scope, &mut any);
        let Problem { conv_kind, input, filter, output, accumulator, groups, .. } = row.problem;
        (!any.0).then(|| {
            format!(
                "no native kernel for architectures {} computes `{}`, a {operation} {conv_kind} with input {}, \
                 filter {}, output {}, accumulator {accumulator} and groups {groups}; change these, or add \
                 --backend cutlass",
                scope.architectures.iter().join(","),
                row.name,
                input.element,
                filter.element,
                output.element,
            )
        })
    });
    unserved.collect()
}

struct Any(bool);

impl Sink for Any {
    fn offer(&mut self, _: &str, _: &dyn Fn() -> Kernel) {
        self.0 = true;
    }
}
