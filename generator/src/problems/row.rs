//! From a row's cells to a problem.

use anyhow::Result;
use strum::VariantArray;
use tilegen_manifest::{Activation, ConvKind, DataType, Epilogue, Problem, Tensor, TensorLayout, parse_word};

use super::{NamedProblem, limits};
use crate::bad_input;

/// Column names and the values that are not empty.
pub type Cells<'a> = Vec<(&'static str, &'a str)>;

pub struct Row<'a> {
    pub own: Cells<'a>,
    /// What flags say for all rows.
    pub shared: &'a Cells<'a>,
}

impl Row<'_> {
    pub fn problems(&self, number: usize, wanted: &[ConvKind]) -> Result<Vec<NamedProblem>> {
        let name = self.cell(&["name"]).map_or_else(|| format!("row_{number}"), |(_, name)| name.to_owned());
        if ["total", "totals", "sum"].iter().any(|word| name.eq_ignore_ascii_case(word)) {
            return Err(bad_input!("`{name}` looks like a spreadsheet's sum row; remove the row, or rename it"));
        }
        let problem = self.problem()?;
        limits::check(&problem)?;
        let kinds = match (self.word(&["conv_kind"])?, wanted) {
            (own, []) => vec![own.unwrap_or(ConvKind::Fprop)],
            (own, _) => wanted.iter().copied().filter(|&kind| own.is_none_or(|own| own == kind)).collect(),
        };
        let named = |conv_kind| NamedProblem { name: name.clone(), problem: problem.pass(conv_kind) };
        Ok(kinds.into_iter().map(named).collect())
    }

    fn problem(&self) -> Result<Problem> {
        let size = |column| anyhow::Ok(self.number(&[column], 1)?.unwrap_or(1));
        let required = |column, meaning| {
            self.number(&[column], 1)?
                .ok_or_else(|| bad_input!("`{column}` ({meaning}) is missing; every row needs it"))
        };
        let input_size = [size("d")?, size("h")?, required("w", "the input's width")?];
        let filter_size = [size("t")?, size("r")?, size("s")?];
        // With only `r` or only `s`, a square filter is as likely meant as a flat one.
        let mut needed = ["t", "r", "s"].into_iter().zip(input_size).filter(|&(_, extent)| extent > 1);
        if let Some((column, _)) = needed.find(|(column, _)| filter_size != [1; 3] && self.cell(&[column]).is_none()) {
            return Err(bad_input!("`{column}` is missing; give the filter's size along every axis of the input"));
        }
        let in_use = |axis: usize| axis == 2 || input_size[axis] > 1 || filter_size[axis] > 1;
        // The first of `stems` that is given counts, each for this axis or else for all axes in use.
        let triple = |stems: &[&str], least: u32| {
            let mut values = [least; 3];
            for (axis, letter) in ["d", "h", "w"].into_iter().enumerate() {
                let columns = stems.iter().flat_map(|stem| {
                    [Some(format!("{stem}_{letter}")), in_use(axis).then(|| stem.to_string())].into_iter().flatten()
                });
                values[axis] = self.number(&columns.collect::<Vec<_>>(), least)?.unwrap_or(least);
            }
            anyhow::Ok(values)
        };
        let filter = self.tensor("filter")?;
        let (accumulator, per_channel) = match filter.element {
            element if element.is_integer() => (DataType::S32, DataType::F32),
            element @ (DataType::F64 | DataType::Cf32) => (element, element),
            element @ (DataType::F16 | DataType::Bf16) => (DataType::F32, element),
            _ => (DataType::F32, DataType::F32),
        };
        Ok(Problem {
            conv_kind: ConvKind::Fprop,
            n: size("n")?,
            c: required("c", "input channels")?,
            k: required("k", "output channels")?,
            groups: size("groups")?,
            input_size,
            filter_size,
            stride: triple(&["stride"], 1)?,
            dilation: triple(&["dilation"], 1)?,
            pad_begin: triple(&["pad"], 0)?,
            pad_end: triple(&["pad_end", "pad"], 0)?,
            input: self.tensor("input")?,
            filter,
            output: self.tensor("output")?,
            accumulator: self.word(&["accumulator"])?.unwrap_or(accumulator),
            epilogue: Epilogue {
                bias: self.optional_type("bias", per_channel)?,
                scale: self.optional_type("scale", per_channel)?,
                activation: self.word(&["activation"])?.unwrap_or(Activation::None),
            },
        })
    }

    fn tensor(&self, role: &str) -> Result<Tensor> {
        Ok(Tensor {
            element: self.word(&[&format!("{role}_type"), "dtype"])?.unwrap_or(DataType::F16),
            layout: self.word(&[&format!("{role}_layout"), "layout"])?.unwrap_or(TensorLayout::ChannelsLast),
            row_pitch: self.number(&[format!("{role}_row_pitch")], 0)?.unwrap_or(0).into(),
        })
    }

    /// The first of `columns` that is given, in the row or else by a flag.
    fn cell(&self, columns: &[impl AsRef<str>]) -> Option<(&'static str, &str)> {
        columns
            .iter()
            .find_map(|column| self.own.iter().chain(self.shared).find(|cell| cell.0 == column.as_ref()))
            .copied()
    }

    fn word<T: VariantArray + Copy + Into<&'static str>>(&self, columns: &[&str]) -> Result<Option<T>> {
        let parse = |(column, text)| parse_word(text).map_err(|error| bad_input!("`{column}`: {error}"));
        self.cell(columns).map(parse).transpose()
    }

    fn optional_type(&self, column: &str, usual: DataType) -> Result<Option<DataType>> {
        match self.cell(&[column]).map(|(_, text)| text.to_lowercase()).as_deref() {
            None | Some("no" | "n" | "false" | "0" | "none") => Ok(None),
            Some("yes" | "y" | "true" | "1") => Ok(Some(usual)),
            Some(text) => parse_word(text).map(Some).map_err(|error| bad_input!("`{column}`: {error}, yes, no")),
        }
    }

    fn number(&self, columns: &[impl AsRef<str>], least: u32) -> Result<Option<u32>> {
        let Some((column, text)) = self.cell(columns) else { return Ok(None) };
        // Data frames write `224.0`. With three zeros it could be a thousands separator, which is not guessed at.
        let digits = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
        match digits.parse() {
            Ok(value) if (least..=limits::MAX_SIZE).contains(&value) => Ok(Some(value)),
            _ => Err(bad_input!(
                "`{column}` is `{text}`; it must be a whole number from {least} to {}, in plain digits",
                limits::MAX_SIZE
            )),
        }
    }
}
