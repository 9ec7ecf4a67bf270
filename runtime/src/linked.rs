//! What a build script made. Each macro takes the registry's name first, unless that is the default.

use tilegen_manifest::Problem;

/// The [`Registry`](crate::Registry) that a build script linked in: `linked!()`, or `linked!("my_kernels")`.
#[macro_export]
macro_rules! linked {
    () => {
        $crate::linked!("tilegen_kernels")
    };
    ($name:literal) => {{
        unsafe extern "C" {
            #[link_name = concat!($name, "_functions")]
            safe fn functions() -> *const $crate::abi::RawFunctionTable;
        }
        // SAFETY: the table is that of a registry, and as lasting as the program.
        unsafe { $crate::Registry::new(functions()) }.expect("the build script and the program use one tilegen")
    }};
}

/// The rows of a build script's problem file, as a constant `&[(&str, Problem)]` with an item for each conv kind.
#[macro_export]
macro_rules! problems {
    () => {
        $crate::problems!("tilegen_kernels")
    };
    ($name:literal) => {{
        #[allow(unused_imports)]
        use $crate::{Activation, ConvKind::*, DataType::*, Epilogue, Problem, Tensor, TensorLayout::*};
        const ROWS: &[(&str, Problem)] = &include!(concat!(env!("OUT_DIR"), "/", $name, "/rows.rs"));
        ROWS
    }};
}

/// The row of that name in a build script's problem file, in its first conv kind: `problem!("stem")`. It is a constant,
/// so a wrong name fails to compile.
#[macro_export]
macro_rules! problem {
    ($row:literal) => {
        $crate::problem!("tilegen_kernels", $row)
    };
    ($name:literal, $row:literal) => {
        const {
            match $crate::row($crate::problems!($name), $row) {
                Some(problem) => problem,
                None => panic!("{}", concat!("the problem file needs exactly one row named `", $row, "`")),
            }
        }
    };
}

/// Nothing if no row has the name, or two of one conv kind do.
pub const fn row(mut rows: &[(&str, Problem)], wanted: &str) -> Option<Problem> {
    let mut found: Option<Problem> = None;
    while let [(name, problem), rest @ ..] = rows {
        if same(name.as_bytes(), wanted.as_bytes()) {
            match found {
                None => found = Some(*problem),
                Some(first) if first.conv_kind as u8 == problem.conv_kind as u8 => return None,
                Some(_) => {}
            }
        }
        rows = rest;
    }
    found
}

/// `==` is not `const`.
const fn same(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right)
        && *a == *b
    {
        (left, right) = (left_rest, right_rest);
    }
    left.is_empty() && right.is_empty()
}

#[cfg(test)]
mod tests {
    use tilegen_manifest::ConvKind;

    use super::*;

    #[test]
    fn a_name_gives_its_one_row() {
        let [a, b] = [1, 2].map(|n| Problem::new(n, [8, 8], 3, 16, [3, 3]));
        let rows = [("ab", b), ("a", a), ("a", a.pass(ConvKind::Wgrad)), ("twice", a), ("twice", b)];
        assert_eq!(["a", "ab", "abc", "twice"].map(|name| row(&rows, name)), [Some(a), Some(b), None, None]);
    }
}
