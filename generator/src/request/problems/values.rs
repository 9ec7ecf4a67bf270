//! What a cell may say.

use anyhow::Result;
use strum::VariantArray;
use tilegen_manifest::parse_word;

use super::limits::MAX_SIZE;
use crate::bad_input;

/// A column's name, and a value that is not empty.
pub type Cell<'a> = (&'static str, &'a str);

pub fn number((column, text): Cell, least: u32) -> Result<u32> {
    // Data frames write `224.0`. With three zeros it could be a thousands separator, which is not guessed at.
    let digits = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
    match digits.parse().ok().or_else(|| exact_scientific(text)) {
        Some(value) if (least..=MAX_SIZE).contains(&value) => Ok(value),
        _ => Err(bad_input!(
            "`{column}` is `{text}`; it must be a whole number from {least} to {MAX_SIZE}, in plain digits"
        )),
    }
}

/// NumPy's `2.240000e+02`, but not a spreadsheet's `1.02E+03`, which may have lost digits.
fn exact_scientific(text: &str) -> Option<u32> {
    let (mantissa, _) = text.split_once(['e', 'E'])?;
    let value: u32 = text.parse::<f64>().ok()?.to_string().parse().ok()?;
    (mantissa.bytes().filter(u8::is_ascii_digit).count() >= value.to_string().len()).then_some(value)
}

/// One number, or those of `(7, 7)`, `[7, 7]`, `7, 7` or `7x7`. A bare `1,920` is no tuple.
pub fn numbers((column, text): Cell, least: u32) -> Result<Vec<u32>> {
    let inner = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']']));
    let has_commas = inner.is_some() || text.contains(", ");
    let parts = inner.unwrap_or(text).trim_end_matches([',', ' ']);
    let parts = parts.split(|c| matches!(c, 'x' | 'X' | '×' | '*') || c == ',' && has_commas);
    let values: Result<_> = parts.map(|part| number((column, part.trim()), least)).collect();
    values.map_err(|_| {
        bad_input!(
            "`{column}` is `{text}`; it must be a whole number from {least} to {MAX_SIZE}, or one for each axis, as in \
             `3x3` or `(3, 3)`"
        )
    })
}

/// Python's `torch.float16` and `nn.ReLU()` count as their last word.
pub fn word<T: VariantArray + Copy + Into<&'static str>>((column, text): Cell) -> Result<T> {
    let last = text.trim_end_matches("()").rsplit('.').next().unwrap_or(text);
    parse_word(last).or_else(|_| parse_word(text)).map_err(|error| bad_input!("`{column}`: {error}"))
}
