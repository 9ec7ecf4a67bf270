//! Draws a table of a benchmark: a row for each line, and a bar for each column that ends in `_us`.
//!
//! Usage: cargo run --example chart -- TITLE < TABLE.csv > CHART.svg

#[path = "../src/cli/chart.rs"]
mod chart;

use anyhow::{Context, Result};
use itertools::Itertools;

fn main() -> Result<()> {
    let title = std::env::args().nth(1).context("usage: chart TITLE < TABLE.csv > CHART.svg")?;
    let mut reader = csv::Reader::from_reader(std::io::stdin());
    let series = |(column, title): (usize, &str)| Some((column, title.strip_suffix("_us")?.replace('_', " ")));
    let (columns, series): (Vec<usize>, _) = reader.headers()?.iter().enumerate().filter_map(series).unzip();
    let row = |record: csv::StringRecord| {
        (record[0].to_owned(), columns.iter().map(|&column| record[column].parse().ok()).collect())
    };
    let rows = reader.records().map_ok(row).try_collect()?;
    print!("{}", chart::Chart { title, series, rows }.to_svg()?);
    Ok(())
}
