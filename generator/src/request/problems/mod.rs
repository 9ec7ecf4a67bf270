//! Problem files: CSV with one convolution a row.

mod columns;
mod limits;
mod row;
mod spellings;
mod table;
mod values;

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result};
use itertools::Itertools;
use tilegen_manifest::ConvKind;

pub use columns::{COLUMNS, Column};
pub use limits::check;
use row::Row;
use table::Table;

pub use crate::catalog::NamedProblem;
use crate::{bad_input, input};

pub const MAX_ROWS: usize = 100_000;

/// What holds for rows that do not say.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    /// Each row gives a problem of each kind; empty for forward only. A row that names another kind is left out.
    pub conv_kinds: Vec<ConvKind>,
    /// Column names and values, such as `("dtype", "bf16")`.
    pub cells: Vec<(String, String)>,
}

pub fn read(path: &Path, defaults: &Defaults) -> Result<Vec<NamedProblem>> {
    parse(&input::read_text(path)?, defaults).with_context(|| path.display().to_string())
}

/// Reads the text of a problem file.
pub fn parse(text: &str, defaults: &Defaults) -> Result<Vec<NamedProblem>> {
    let shared: Vec<_> =
        defaults.cells.iter().map(|(name, value)| anyhow::Ok((columns::find(name)?, value.as_str()))).try_collect()?;
    let mut table = Table::new(text)?;
    let (mut problems, mut rows, mut seen) = (Vec::new(), 0, HashSet::new());
    while let Some((line, record)) = table.next_row()? {
        let row = table.header.cells(&record).map(|own| Row { own, shared: &shared });
        let own = row.and_then(|row| row.problems(rows + 1, &defaults.conv_kinds));
        let own = own.with_context(|| format!("line {line}"))?;
        if table.header.is_profilers && !seen.insert(own.iter().map(|row| row.problem).collect_vec()) {
            continue;
        }
        rows += 1;
        if rows > MAX_ROWS {
            return Err(bad_input!("there are more than {MAX_ROWS} rows, the limit; split the file"));
        }
        problems.extend(own);
    }
    if rows == 0 {
        return Err(bad_input!("there are no rows below the header; add one convolution a row"));
    }
    // A request with no problems stands for the default set, of thousands of kernels.
    if problems.is_empty() {
        let wanted = defaults.conv_kinds.iter().join(" or ");
        return Err(bad_input!("no row's `conv_kind` is {wanted}; change --conv-kinds, or the column"));
    }
    Ok(problems)
}
