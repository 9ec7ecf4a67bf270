//! Finds the header and the rows in a file's text. No line that holds a row is passed over in silence.

use std::io::Cursor;

use anyhow::{Context, Result};
use csv::StringRecord;
use itertools::Itertools;

use super::columns::{self, Header};
use crate::bad_input;

const MAX_LINE_BYTES: usize = 1 << 16;
const MAX_LINES_ABOVE_HEADER: usize = 1000;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub struct Table<'a> {
    pub header: Header,
    titles: StringRecord,
    text: &'a str,
    separator: char,
    reader: csv::Reader<Cursor<&'a str>>,
    /// Where the next line starts, and its number.
    at: usize,
    line: usize,
}

impl<'a> Table<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        if let Some(index) = text.lines().position(|line| line.len() > MAX_LINE_BYTES) {
            let line = index + 1;
            return Err(bad_input!("line {line} is over the limit of {MAX_LINE_BYTES} bytes; is this a CSV file?"));
        }
        let (line, separator) = find_header(text)?;
        let at = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator as u8).has_headers(false).flexible(true).buffer_capacity(512);
        let (reader, (header, titles)) = (builder.from_reader(Cursor::new(text)), Default::default());
        let mut table = Self { header, titles, text, separator, reader, at, line };
        table.titles = table.read()?;
        table.titles.trim();
        table.header = Header::new(&table.titles).with_context(|| format!("line {line}"))?;
        match text[..at].lines().position(|above| !is_marked(above) && table.is_shaped_like_a_row(above)) {
            Some(index) => Err(bad_input!("line {}: a row stands above the header on line {line}; move it", index + 1)),
            None => Ok(table),
        }
    }

    /// The number of the next row's line, and its cells.
    pub fn next_row(&mut self) -> Result<Option<(usize, StringRecord)>> {
        while let Some(text) = self.text[self.at..].split_inclusive('\n').next() {
            let line = self.line;
            if self.is_blank(text) || self.is_comment(text) {
                (self.at, self.line) = (self.at + text.len(), line + 1);
                continue;
            }
            let mut record = self.read()?;
            if let Some(cell) = record.iter().find(|cell| self.has_swallowed_a_row(cell)) {
                return Err(bad_input!(
                    "line {line}: a `\"` opens a cell that runs on to line {}, and takes in a row; close the quote, or \
                     remove it",
                    line + cell.trim_end().matches('\n').count()
                ));
            }
            record.trim();
            if record != self.titles {
                return Ok(Some((line, self.with_tuples_joined(record))));
            }
        }
        Ok(None)
    }

    /// Comments are passed over as plain lines, so that a quote in one opens no cell.
    fn read(&mut self) -> Result<StringRecord> {
        let mut start = csv::Position::new();
        start.set_byte(self.at as u64);
        self.reader.seek(start)?;
        let mut record = StringRecord::new();
        self.reader.read_record(&mut record)?;
        let end = self.reader.position().byte() as usize;
        self.line += self.text[self.at..end].matches('\n').count();
        self.at = end;
        Ok(record)
    }

    /// Empty cells, or the rule under a Markdown table's header, or a fence around the table.
    fn is_blank(&self, line: &str) -> bool {
        let is_rule = |cell: &str| self.separator == '|' && cell.chars().all(|c| matches!(c, '-' | ':' | '+'));
        line.starts_with("```")
            || line.split(self.separator).map(str::trim).all(|cell| matches!(cell, "" | "\"\"") || is_rule(cell))
    }

    /// A line that starts with `#`, unless that belongs to the first cell of a row.
    fn is_comment(&self, line: &str) -> bool {
        if !is_marked(line) {
            return false;
        }
        let first = cells(line, self.separator).next().unwrap_or_default();
        let rest = first.trim_start_matches('#');
        let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let is_capitals = !rest.is_empty() && !rest.contains(|c: char| c.is_lowercase() || c.is_whitespace());
        let is_part_of_the_cell = match self.header.columns[0] {
            // A spreadsheet's `#REF!`, `#N/A` or `#####`.
            _ if is_capitals && rest.contains(['!', '?', '/']) || rest.is_empty() && first.len() > 2 => true,
            // `#12`, but not a `1x1_conv` that someone has commented out.
            Some("name" | "notes") => is_number(word),
            Some(column) if columns::is_size(column) => is_capitals && rest.starts_with(char::is_alphabetic),
            _ => false,
        };
        if !self.is_shaped_like_a_row(line) {
            return true;
        }
        if !is_part_of_the_cell && !word.is_empty() && self.header.columns[0] == Some("notes") {
            eprintln!("note: line {} starts with `#`, so it is a comment and not a row", self.line);
        }
        !is_part_of_the_cell
    }

    /// After a stray quote, a cell runs on through the rows below. A real note of several lines is prose.
    fn has_swallowed_a_row(&self, cell: &str) -> bool {
        cell.contains('\n') && self.is_shaped_like_a_row(&cell.replace('\n', &self.separator.to_string()))
    }

    /// Whether there are enough cells, and numbers for the sizes that every row needs.
    fn is_shaped_like_a_row(&self, text: &str) -> bool {
        let numbers = cells(text, self.separator).filter(|cell| is_number(cell) || cell.starts_with('#')).count();
        cells(text, self.separator).count() >= self.header.needed_cells() && numbers >= columns::REQUIRED.len()
    }

    /// People type `(7, 7)` between commas without quoting it.
    fn with_tuples_joined(&self, record: StringRecord) -> StringRecord {
        let is_open = |cell: &str| cell.starts_with(['(', '[']) && !cell.ends_with([')', ']']);
        if !record.iter().any(is_open) {
            return record;
        }
        let mut joined: Vec<String> = Vec::new();
        for cell in &record {
            let column = joined.len().checked_sub(1).and_then(|last| *self.header.columns.get(last)?);
            match joined.last_mut() {
                Some(last) if is_open(last) && column.is_some_and(columns::is_size) => *last += &format!(",{cell}"),
                _ => joined.push(cell.to_owned()),
            }
        }
        joined.into()
    }
}

/// A line's cells, roughly: quotes do not protect a separator.
fn cells(line: &str, separator: char) -> impl Iterator<Item = &str> {
    line.split(separator).map(|cell| cell.trim().trim_matches('"'))
}

fn is_marked(line: &str) -> bool {
    line.trim_start_matches([' ', '"']).starts_with('#')
}

fn is_number(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

/// The header's line number and separator. Titles and comments may stand above it.
fn find_header(text: &str) -> Result<(usize, char)> {
    let lines = || text.lines().zip(1..).take(MAX_LINES_ABOVE_HEADER + 1).cartesian_product(SEPARATORS);
    let names_sizes = |line, separator| {
        cells(line, separator).filter_map(columns::lookup).filter(|column| columns::is_size(column)).nth(1).is_some()
    };
    let is_words = |line, separator| {
        cells(line, separator).filter(|cell| !cell.is_empty()).nth(2).is_some()
            && !cells(line, separator).any(is_number)
    };
    // A plain header; else one behind a `#`, as NumPy writes it; else one whose unknown titles are then named.
    let header = lines().find(|&((line, _), separator)| !is_marked(line) && names_sizes(line, separator));
    let header = header.or_else(|| lines().find(|&((line, _), separator)| names_sizes(line, separator)));
    let header =
        header.or_else(|| lines().find(|&((line, _), separator)| !is_marked(line) && is_words(line, separator)));
    header
        .map(|((_, number), separator)| (number, separator))
        .ok_or_else(|| bad_input!("there is no header; start with a line such as `name,n,h,w,c,k,r,s,stride,pad`"))
}
