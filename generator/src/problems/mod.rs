//! Problem files: CSV with one convolution a row.

mod columns;
mod limits;
mod row;

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use tilegen_manifest::{ConvKind, Problem};

pub use columns::{COLUMNS, Column};
pub use limits::check;
use row::{Cells, Row};

use crate::{bad_input, input};

pub const MAX_ROWS: usize = 100_000;

const MAX_LINE_BYTES: usize = 1 << 16;
const MAX_LINES_ABOVE_HEADER: usize = 1000;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// A row of a problem file, in one conv kind.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedProblem {
    /// The `name` cell, or else `row_1` and so on.
    pub name: String,
    pub problem: Problem,
}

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
    let shared: Cells =
        defaults.cells.iter().map(|(name, value)| anyhow::Ok((columns::find(name)?, value.as_str()))).try_collect()?;
    if let Some(index) = text.lines().position(|line| line.len() > MAX_LINE_BYTES) {
        return Err(bad_input!("line {} is over the limit of {MAX_LINE_BYTES} bytes; is this a CSV file?", index + 1));
    }
    let (header_line, separator) = find_header(text)?;
    let table = &text[text.split_inclusive('\n').take(header_line - 1).map(str::len).sum()..];
    let mut records = reader(table, separator).into_records();
    let titles = records.next().transpose()?.unwrap_or_default();
    let header = columns::header(&titles).with_context(|| format!("line {header_line}"))?;

    let mut problems = Vec::new();
    let mut rows = 0;
    for record in records {
        let record = record?;
        if is_blank_or_comment(&record, &header) || record == titles {
            continue;
        }
        rows += 1;
        if rows > MAX_ROWS {
            return Err(bad_input!("there are more than {MAX_ROWS} rows, the limit; split the file"));
        }
        let row = cells(&header, &record).map(|own| Row { own, shared: &shared });
        problems.extend(row.and_then(|row| row.problems(rows, &defaults.conv_kinds)).with_context(|| {
            // The reader places a record at the first of the empty lines above it.
            let start = record.position().expect("the reader sets it");
            let empty_lines = table[start.byte() as usize..].bytes().take_while(|&byte| byte == b'\n').count();
            format!("line {}", header_line - 1 + start.line() as usize + empty_lines)
        })?);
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

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes())
}

/// The number and the separator of the first line that names two columns. Titles and comments may stand above it.
fn find_header(text: &str) -> Result<(usize, u8)> {
    let names_columns = |line: &str, separator: u8| {
        let cells = line.split(char::from(separator)).map(|cell| cell.trim().trim_matches('"'));
        cells.filter_map(columns::lookup).nth(1).is_some()
    };
    let mut lines =
        text.lines().zip(1..).take(MAX_LINES_ABOVE_HEADER + 1).filter(|(line, _)| !line.trim_start().starts_with('#'));
    lines
        .find_map(|(line, number)| Some((number, SEPARATORS.into_iter().find(|&each| names_columns(line, each))?)))
        .ok_or_else(|| bad_input!("there is no header; start with a line such as `name,n,h,w,c,k,r,s,stride,pad`"))
}

fn is_blank_or_comment(record: &csv::StringRecord, header: &[Option<&str>]) -> bool {
    // A name such as `#1` starts a row, not a comment.
    let numbered = header.first() == Some(&Some("name"))
        && record.len() == header.len()
        && record[0].strip_prefix('#').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    record.iter().all(str::is_empty) || (record[0].starts_with('#') && !numbered)
}

fn cells<'a>(header: &[Option<&'static str>], record: &'a csv::StringRecord) -> Result<Cells<'a>> {
    let named = header.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    if record.len() < named {
        return Err(bad_input!("the row has {} cells and the header {named}; keep empty cells", record.len()));
    }
    let filled = record.iter().enumerate().filter(|(_, value)| !value.is_empty());
    filled
        .map(|(position, value)| match header.get(position) {
            Some(Some(column)) => Ok((*column, value)),
            _ => Err(bad_input!("`{value}` in cell {} has no column name above it", position + 1)),
        })
        .collect()
}
