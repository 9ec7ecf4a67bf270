//! The columns of a problem file.

use std::{collections::HashMap, sync::LazyLock};

use anyhow::Result;
use csv::StringRecord;
use itertools::Itertools;

use super::{
    spellings::{PROFILER_TENSORS, PROFILER_TITLES, SPELLINGS},
    values::Cell,
};
use crate::bad_input;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub name: &'static str,
    /// The help of the flag that sets this column for all rows, if it has one.
    pub flag: Option<&'static str>,
}

const fn column(name: &'static str) -> Column {
    Column { name, flag: None }
}

const fn flag(name: &'static str, help: &'static str) -> Column {
    Column { name, flag: Some(help) }
}

#[rustfmt::skip]
pub const COLUMNS: &[Column] = &[
    column("name"), column("notes"), column("index"), column("conv_kind"),
    column("n"), column("c"), column("k"),
    column("d"), column("h"), column("w"), column("t"), column("r"), column("s"), column("filter_size"),
    column("z"), column("p"), column("q"), column("padding_mode"), column("conv_mode"),
    column("stride_d"), column("stride_h"), column("stride_w"),
    column("pad_d"), column("pad_h"), column("pad_w"),
    column("pad_end_d"), column("pad_end_h"), column("pad_end_w"),
    column("dilation_d"), column("dilation_h"), column("dilation_w"),
    flag("dtype", "Type of all three tensors: f16, bf16, tf32, f32, s8, ... [default: f16]"),
    flag("input_type", "Type of the input; u8 under a floating-point dtype converts on load"),
    flag("filter_type", "Type of the filter"),
    flag("output_type", "Type of the output"),
    flag("accumulator", "Type of the sums [default: f32, or s32 for integers]"),
    flag("layout", "Layout of all three tensors: channels_last or channels_first [default: channels_last]"),
    flag("input_layout", "Layout of the input"),
    flag("filter_layout", "Layout of the filter"),
    flag("output_layout", "Layout of the output"),
    flag("input_row_pitch", "Elements from one input row to the next [default: packed]"),
    flag("output_row_pitch", "Elements from one output row to the next [default: packed]"),
    flag("stride", "Stride along every axis in use [default: 1]"),
    flag("pad", "Padding at both ends of every axis in use, or `same` [default: 0]"),
    flag("pad_end", "Padding at the end of every axis in use [default: as at the beginning]"),
    flag("dilation", "Dilation along every axis in use [default: 1]"),
    flag("groups", "Groups of channels [default: 1]"),
    flag("bias", "Add a per-channel bias: yes, no or its type"),
    flag("scale", "Multiply by a per-channel scale: yes, no or its type"),
    flag("activation", "none, relu, relu6, leaky_relu, silu, gelu or hard_swish"),
];

pub const REQUIRED: [(&str, &str); 3] = [("w", "the input's width"), ("c", "input channels"), ("k", "output channels")];

/// Whether the column holds numbers.
pub fn is_size(column: &str) -> bool {
    let is_stepping = ["stride", "pad", "dilation"].contains(&column.split('_').next().unwrap_or_default());
    column.len() == 1 || is_stepping || ["filter_size", "groups"].contains(&column)
}

/// Each title's letters, with its column.
static TITLES: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
    let others = SPELLINGS.iter().flat_map(|(name, titles)| titles.split(' ').map(move |title| (title, *name)));
    let titles = COLUMNS.iter().map(|column| (column.name, column.name)).chain(others);
    titles.map(|(title, name)| (letters(title), name)).collect()
});

fn letters(title: &str) -> String {
    title.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The column that a title means. A remark in brackets, as in `Width (px)`, does not count.
pub fn lookup(title: &str) -> Option<&'static str> {
    TITLES.get(&letters(title.split(['(', '[']).next()?)).copied()
}

pub fn find(title: &str) -> Result<&'static str> {
    lookup(title).ok_or_else(|| bad_input!("unknown column {}", with_guess(title)))
}

/// The title, and the column that it is one slip of the finger from. Short titles and different ends, as in
/// `weight`, `pad_a` or `filter`, tend to mean something else.
fn with_guess(title: &str) -> String {
    let typed = letters(title);
    let is_slip = |known: &str| {
        let has_same_ends = known.chars().next() == typed.chars().next() && !known.starts_with(&typed);
        typed.len() >= 5 && has_same_ends && !typed.starts_with(known) && strsim::osa_distance(known, &typed) == 1
    };
    match TITLES.iter().filter(|(known, _)| is_slip(known)).map(|(_, name)| name).unique().exactly_one() {
        Ok(name) => format!("`{title}` (did you mean `{name}`?)"),
        Err(_) => format!("`{title}`"),
    }
}

#[derive(Default)]
pub struct Header {
    /// The column of each cell, or nothing for a cell without a title.
    pub columns: Vec<Option<&'static str>>,
    /// Whether it is a report of CUTLASS's profiler, which repeats a problem for each kernel.
    pub is_profilers: bool,
}

impl Header {
    pub fn new(titles: &StringRecord) -> Result<Self> {
        let is_profilers = PROFILER_TITLES.iter().all(|title| titles.iter().contains(title));
        let column = |(place, title): (usize, &str)| match PROFILER_TENSORS.iter().find(|(own, _)| *own == title) {
            Some((_, [element, _])) if is_profilers => Some(*element),
            // A first column without a title numbers the rows, as pandas writes it.
            _ if place == 0 && letters(title).is_empty() => Some("index"),
            _ => lookup(title).or(is_profilers.then_some("notes")),
        };
        let columns = titles.iter().enumerate().map(column).collect_vec();
        let unknown = titles.iter().zip(&columns).filter(|(title, column)| column.is_none() && !title.is_empty());
        let unknown = unknown.map(|(title, _)| with_guess(title)).collect_vec();
        let missing = REQUIRED.iter().filter(|(name, _)| !columns.contains(&Some(name)));
        let missing = missing.map(|(name, meaning)| format!("`{name}` ({meaning})")).collect_vec();
        let faults = [("unknown", &unknown), ("missing", &missing)].into_iter().filter(|(_, list)| !list.is_empty());
        let faults = faults.map(|(fault, list)| {
            format!("{fault} column{} {}", if list.len() > 1 { "s" } else { "" }, list.join(", "))
        });
        if let faults @ [_, ..] = &faults.collect_vec()[..] {
            return Err(bad_input!(
                "{}\n  help: a column titled `notes` is not read, and the others are {}",
                faults.join("; "),
                COLUMNS.iter().map(|column| column.name).filter(|name| *name != "notes").join(", ")
            ));
        }
        match columns.iter().flatten().filter(|name| !["notes", "index"].contains(name)).duplicates().next() {
            Some(name) => {
                let both = titles.iter().zip(&columns).filter(|(_, column)| **column == Some(name));
                let both = both.map(|(title, _)| format!("`{title}`")).join(" and ");
                Err(bad_input!("there are two columns for `{name}`, {both}; remove one"))
            }
            None => Ok(Self { columns, is_profilers }),
        }
    }

    /// A row may leave out the notes at its end.
    pub fn needed_cells(&self) -> usize {
        self.columns.iter().rposition(|column| column.is_some_and(|name| name != "notes")).map_or(0, |last| last + 1)
    }

    pub fn cells<'a>(&self, record: &'a StringRecord) -> Result<Vec<Cell<'a>>> {
        if record.len() < self.needed_cells() {
            let (own, titled) = (record.len(), self.columns.iter().rposition(Option::is_some).unwrap_or(0) + 1);
            return Err(bad_input!("the row has {own} cells and the header {titled}; keep empty cells"));
        }
        let mut cells = Vec::with_capacity(record.len());
        for (place, value) in record.iter().enumerate().filter(|(_, value)| !value.is_empty()) {
            let Some(&Some(column)) = self.columns.get(place) else {
                return Err(bad_input!("`{value}` in cell {} has no column name above it", place + 1));
            };
            match PROFILER_TENSORS.iter().find(|(_, [element, _])| self.is_profilers && *element == column) {
                Some((_, both)) => cells.extend(both.iter().copied().zip(value.split(':'))),
                None => cells.push((column, value)),
            }
        }
        Ok(cells)
    }
}
