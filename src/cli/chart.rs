//! Draws times as an SVG bar chart.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};
use tilegen_generator::render;

const COLOURS: [&str; 6] = ["#1b9e77", "#444444", "#d95f02", "#e6ab02", "#7570b3", "#e7298a"];
const BAR_HEIGHT: usize = 12;
const LONGEST_BAR: f64 = 520.0;
const FIRST_ROW: usize = 64;

/// Rows of microseconds, each with one value, or none, for each series.
pub struct Chart {
    pub title: String,
    pub series: Vec<String>,
    pub rows: Vec<(String, Vec<Option<f64>>)>,
}

impl Chart {
    /// Each row's bars are scaled to its longest, since rows differ by orders of magnitude.
    pub fn to_svg(&self) -> Result<String> {
        let shown = (0..self.series.len()).filter(|&series| self.rows.iter().any(|(_, times)| times[series].is_some()));
        let shown = shown.zip(COLOURS.into_iter().cycle()).collect_vec();
        let row_height = (shown.len() + 1) * BAR_HEIGHT;
        let legend = shown.iter().enumerate().map(|(place, &(series, colour))| {
            json!({ "name": escaped(&self.series[series]), "colour": colour, "x": 16 + 150 * place })
        });
        let row = |(index, (name, times)): (usize, &(String, Vec<Option<f64>>))| {
            let longest = times.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
            let bar = |(place, &(series, colour)): (usize, &(usize, &str))| -> Option<Value> {
                let time = times[series]?;
                let width = (time / longest * LONGEST_BAR).ceil();
                Some(
                    json!({ "y": place * BAR_HEIGHT, "width": width, "colour": colour, "label": format!("{time:.1}") }),
                )
            };
            let bars = shown.iter().enumerate().filter_map(bar).collect_vec();
            json!({ "name": escaped(name), "y": FIRST_ROW + index * row_height, "bars": bars })
        };
        let fields = json!({
            "title": escaped(&self.title),
            "height": FIRST_ROW + self.rows.len() * row_height,
            "legend": legend.collect_vec(),
            "rows": self.rows.iter().enumerate().map(row).collect_vec(),
        });
        render::template("chart.svg.tera", &fields)
    }
}

/// XML has no way to write most control characters.
fn escaped(text: &str) -> String {
    text.replace(char::is_control, " ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
