//! From a row's cells to a problem.

use anyhow::Result;
use strum::VariantArray;
use tilegen_manifest::{Activation, ConvKind, DataType, Epilogue, Problem, Tensor, TensorLayout};

use super::{
    NamedProblem, columns, limits,
    values::{self, Cell},
};
use crate::bad_input;

/// The columns for depth, height and width, and then the one for all axes in use.
type Columns = [&'static str; 4];

const FILTER: Columns = ["t", "r", "s", "filter_size"];
const STRIDE: Columns = ["stride_d", "stride_h", "stride_w", "stride"];
const DILATION: Columns = ["dilation_d", "dilation_h", "dilation_w", "dilation"];
const PAD: Columns = ["pad_d", "pad_h", "pad_w", "pad"];
const PAD_END: Columns = ["pad_end_d", "pad_end_h", "pad_end_w", "pad_end"];

pub struct Row<'a> {
    pub own: Vec<Cell<'a>>,
    /// What flags say for all rows.
    pub shared: &'a [Cell<'a>],
}

impl Row<'_> {
    pub fn problems(&self, number: usize, wanted: &[ConvKind]) -> Result<Vec<NamedProblem>> {
        let name = self.cell(&["name"]).map_or_else(|| format!("row_{number}"), |(_, name)| name.to_owned());
        if ["total", "totals", "sum"].iter().any(|word| name.eq_ignore_ascii_case(word)) {
            return Err(bad_input!("`{name}` looks like a spreadsheet's sum row; remove the row, or rename it"));
        }
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(bad_input!("the name `{name}` is not UTF-8 text; save the file as UTF-8"));
        }
        let problem = self.problem()?;
        limits::check(&problem)?;
        self.check_claims(&problem)?;
        let kinds = match (self.word(&["conv_kind"])?, wanted) {
            (own, []) => vec![own.unwrap_or(ConvKind::Fprop)],
            (own, _) => wanted.iter().copied().filter(|&kind| own.is_none_or(|own| own == kind)).collect(),
        };
        let named = |conv_kind| NamedProblem { name: name.clone(), problem: problem.pass(conv_kind) };
        Ok(kinds.into_iter().map(named).collect())
    }

    fn problem(&self) -> Result<Problem> {
        let size = |column| anyhow::Ok(self.number(column, 1)?.unwrap_or(1));
        let [w, c, k] = columns::REQUIRED.map(|(column, meaning)| {
            self.number(column, 1)?.ok_or_else(|| bad_input!("`{column}` ({meaning}) is missing; every row needs it"))
        });
        let input_size = [size("d")?, size("h")?, w?];
        let filter_size = self.filter_size(input_size)?;
        let in_use = std::array::from_fn(|axis| axis == 2 || input_size[axis] > 1 || filter_size[axis] > 1);
        let [stride, dilation] = [STRIDE, DILATION].map(|columns| self.triple(columns, in_use, 1));
        let (stride, dilation) = (stride?.map(|it| it.unwrap_or(1)), dilation?.map(|it| it.unwrap_or(1)));
        // What makes the output `ceil(input / stride)` long. An odd zero goes to the end, as in PyTorch and TensorFlow.
        let same = std::array::from_fn(|axis| {
            let [input, filter, stride, dilation] =
                [input_size, filter_size, stride, dilation].map(|sizes| u64::from(sizes[axis]));
            let covered = (input.div_ceil(stride) - 1) * stride + (filter - 1) * dilation + 1;
            covered.saturating_sub(input).try_into().unwrap_or(u32::MAX)
        });
        let (pad_begin, pad_end) = self.padding(in_use, same)?;
        let filter = self.tensor(["filter_type", "filter_layout", ""])?;
        let per_channel = match filter.element {
            element @ (DataType::F16 | DataType::Bf16 | DataType::F64 | DataType::Cf32) => element,
            _ => DataType::F32,
        };
        Ok(Problem {
            conv_kind: ConvKind::Fprop,
            n: size("n")?,
            c: c?,
            k: k?,
            groups: size("groups")?,
            input_size,
            filter_size,
            stride,
            dilation,
            pad_begin,
            pad_end,
            input: self.tensor(["input_type", "input_layout", "input_row_pitch"])?,
            filter,
            output: self.tensor(["output_type", "output_layout", "output_row_pitch"])?,
            accumulator: self.word(&["accumulator"])?.unwrap_or(filter.element.accumulator()),
            epilogue: Epilogue {
                bias: self.optional_type("bias", per_channel)?,
                scale: self.optional_type("scale", per_channel)?,
                activation: self.word(&["activation"])?.unwrap_or(Activation::None),
            },
        })
    }

    fn filter_size(&self, input_size: [u32; 3]) -> Result<[u32; 3]> {
        let given = self.triple(FILTER, std::array::from_fn(|axis| axis == 2 || input_size[axis] > 1), 1)?;
        let filter_size = given.map(|size| size.unwrap_or(1));
        // With only `r` or only `s`, a square filter is as likely meant as a flat one.
        match (0..3).find(|&axis| given[axis].is_none() && input_size[axis] > 1 && filter_size != [1; 3]) {
            Some(axis) => {
                Err(bad_input!("`{}` is missing; give the filter's size along every axis of the input", FILTER[axis]))
            }
            None => Ok(filter_size),
        }
    }

    /// At the beginning and at the end. `same` is the zeros along each axis that the word stands for.
    fn padding(&self, in_use: [bool; 3], same: [u32; 3]) -> Result<([u32; 3], [u32; 3])> {
        let total = match self.cell(&["pad"]) {
            Some((_, word)) if word.trim_matches('\'').eq_ignore_ascii_case("same") => Some(same),
            Some((_, word)) if word.trim_matches('\'').eq_ignore_ascii_case("valid") => Some([0; 3]),
            _ => None,
        };
        let begin = self.triple(if total.is_some() { [PAD[0], PAD[1], PAD[2], ""] } else { PAD }, in_use, 0)?;
        let (end, total) = (self.triple(PAD_END, in_use, 0)?, total.unwrap_or_default());
        Ok((
            std::array::from_fn(|axis| begin[axis].unwrap_or(total[axis] / 2)),
            std::array::from_fn(|axis| end[axis].or(begin[axis]).unwrap_or(total[axis].div_ceil(2))),
        ))
    }

    /// For each axis, its own column's value, or else its share of the column for all.
    fn triple(&self, [d, h, w, all]: Columns, in_use: [bool; 3], least: u32) -> Result<[Option<u32>; 3]> {
        let mut triple = [None; 3];
        if let Some(cell @ (_, text)) = self.cell(&[all]) {
            let rank = 3 - in_use.iter().position(|&used| used).expect("the width is in use");
            triple = match values::numbers(cell, least)?[..] {
                [one] => in_use.map(|used| used.then_some(one)),
                [h, w] if rank <= 2 => [None, Some(h), Some(w)],
                [d, h, w] => [d, h, w].map(Some),
                _ => return Err(bad_input!("`{all}` is `{text}`; give one number, or one for each of {rank} axes")),
            };
        }
        for (value, column) in triple.iter_mut().zip([d, h, w]) {
            *value = self.number(column, least)?.or(*value);
        }
        Ok(triple)
    }

    /// The columns that set nothing, but have to agree with what tilegen computes.
    fn check_claims(&self, problem: &Problem) -> Result<()> {
        let modes = [
            ("padding_mode", &["zeros", "zero", "constant"][..], "only zeros are supported; pad the input beforehand"),
            ("conv_mode", &["cross", "cross_correlation"], "only `cross` is supported; flip the filter beforehand"),
        ];
        for (column, supported, rule) in modes {
            let is_supported = |text: &str| supported.iter().any(|word| text.eq_ignore_ascii_case(word));
            if let Some((_, text)) = self.cell(&[column]).filter(|(_, text)| !is_supported(text)) {
                return Err(bad_input!("`{column}` is `{text}`, and {rule}"));
            }
        }
        for ((column, axis), size) in
            [("z", "depth"), ("p", "height"), ("q", "width")].iter().zip(problem.output_size())
        {
            if let Some(claim) = self.number(column, 1)?.filter(|&claim| u64::from(claim) != size) {
                return Err(bad_input!(
                    "the output's {axis} is given as {claim}, but the other sizes make it {size}; check them, or give \
                     `pad_end`"
                ));
            }
        }
        Ok(())
    }

    fn tensor(&self, [element, layout, row_pitch]: [&str; 3]) -> Result<Tensor> {
        Ok(Tensor {
            element: self.word(&[element, "dtype"])?.unwrap_or(DataType::F16),
            layout: self.word(&[layout, "layout"])?.unwrap_or(TensorLayout::ChannelsLast),
            row_pitch: self.number(row_pitch, 0)?.unwrap_or(0).into(),
        })
    }

    /// The first of `columns` that is given, in the row or else by a flag.
    fn cell(&self, columns: &[&str]) -> Option<Cell<'_>> {
        columns.iter().find_map(|column| self.own.iter().chain(self.shared).find(|cell| cell.0 == *column)).copied()
    }

    fn word<T: VariantArray + Copy + Into<&'static str>>(&self, columns: &[&str]) -> Result<Option<T>> {
        self.cell(columns).map(values::word).transpose()
    }

    fn optional_type(&self, column: &str, usual: DataType) -> Result<Option<DataType>> {
        match self.cell(&[column]).map(|(_, text)| text.to_lowercase()).as_deref() {
            None | Some("no" | "n" | "false" | "0" | "none") => Ok(None),
            Some("yes" | "y" | "true" | "1") => Ok(Some(usual)),
            Some(_) => self.word(&[column]).map_err(|error| bad_input!("{error}, yes, no")),
        }
    }

    fn number(&self, column: &str, least: u32) -> Result<Option<u32>> {
        self.cell(&[column]).map(|cell| values::number(cell, least)).transpose()
    }
}
