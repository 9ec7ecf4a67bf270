use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use serde_json::json;
use tilegen::{
    Target, gpu,
    tune::{self, Race},
};
use tilegen_generator::{Request, bad_input, counted, problems::NamedProblem, tuning};
use tilegen_manifest::{Choice, GpuModel, Kernel};

use super::{
    chart::Chart,
    library::{Library, LibraryArgs},
};

/// Time the kernels for each problem on the local GPU, save the winners, and build a library of them alone
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  tilegen tune --problems layers.csv                writes tuning.json, and the winners to emitted/
  tilegen tune --problems layers.csv --backend native --conv-kinds all --tuning h100.json
  tilegen build --tuning h100.json                  the same library, on a machine with no GPU")]
pub struct Tune {
    /// How many CUTLASS kernels to try on each problem, likeliest first; every native one is tried
    #[arg(long, value_name = "N", default_value_t = 4)]
    cutlass_candidates: usize,
    /// How long one kernel may take on one problem
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
    /// Print each problem as a line of JSON, with every candidate's time
    #[arg(long)]
    json: bool,
    /// Draw the times in an SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    library: LibraryArgs,
}

impl Tune {
    pub fn run(mut self) -> Result<()> {
        let file = self.library.selection.tuning.take().unwrap_or_else(|| "tuning.json".into());
        // A file that could not be merged into is refused before any work is done.
        tuning::read_if_any(&file)?;
        if self.library.request()?.problems.is_empty() {
            return Err(bad_input!("there is nothing to tune; give --problems FILE"));
        }
        let model = gpu::all()?.into_iter().next().context("the driver lists no GPU")?.model;
        self.library.selection = self.library.selection.or_architectures(&model.target().to_string());
        let request = self.library.request()?;

        let (library, candidates) = self.candidates(&request, &model)?;
        let kernels: HashMap<&str, &Kernel> =
            library.manifest.kernels.iter().map(|it| (it.name.as_str(), it)).collect();
        let mut session = library.session(self.timeout)?;
        let mut races = Vec::new();
        for (row, names) in request.problems.iter().zip(candidates) {
            let race = tune::race(&mut session, row, names)?;
            if let Some(winner) = race.timings.first() {
                tuning::merge(&file, entry(row, &model, kernels[winner.kernel.as_str()], winner.microseconds)?)?;
            }
            self.print(row, &race)?;
            races.push((row, race));
        }
        drop(session);
        self.conclude(&request, &file, &model, &races)
    }

    /// A library that holds each problem's candidates, and their names.
    fn candidates(&self, request: &Request, model: &GpuModel) -> Result<(Library, Vec<Vec<String>>)> {
        let whole_families = Request {
            kernels: if request.is_filtered() { request.kernels.clone() } else { "all".to_owned() },
            conv_kinds: request.problems.iter().map(|row| row.problem.conv_kind).unique().collect(),
            ..request.clone()
        };
        let known = self.library.rules(&whole_families)?;
        let registry = known.registry()?;
        let selected: HashSet<&str> = known.manifest.kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let target = Target::Architecture(model.architecture);
        let names_for = |row: &NamedProblem| {
            let is_selected = |kernel: &tilegen::Kernel| selected.contains(kernel.name());
            tune::candidates(registry, &row.problem, target, is_selected, self.cutlass_candidates)
        };
        let names = request.problems.iter().map(names_for).collect_vec();
        let wanted: HashSet<&String> = names.iter().flatten().collect();
        ensure!(!wanted.is_empty(), "no selected kernel takes any problem; `tilegen explain --problems` tells why");
        if self.library.library.is_some() {
            return Ok((known, names));
        }
        let kernels = known.manifest.kernels.into_iter().filter(|kernel| wanted.contains(&kernel.name)).collect();
        Ok((self.library.build_in_scratch(request.manifest_of(kernels, Vec::new()))?, names))
    }

    fn print(&self, row: &NamedProblem, race: &Race) -> io::Result<()> {
        let name = label(row);
        for (kernel, reason) in &race.failures {
            eprintln!("FAILED  {kernel} on {name}: {reason}");
        }
        let winner = race.timings.first();
        let share = winner.map(|winner| race.peak_microseconds / winner.microseconds);
        let mut stdout = io::stdout().lock();
        if self.json {
            let mut line = json!(race);
            line["name"] = json!(row.name);
            line["problem"] = json!(row.problem);
            line["winner"] = json!(winner);
            line["share_of_peak"] = json!(share);
            return writeln!(stdout, "{line}");
        }
        let Some((winner, share)) = winner.zip(share) else { return writeln!(stdout, "{name:<32} no kernel passed") };
        let (time, percent, count) = (winner.microseconds, 100.0 * share, race.timings.len());
        writeln!(stdout, "{name:<32} {time:9.1} us  {percent:3.0}% of peak  best of {count:<2}  {}", winner.kernel)
    }

    fn conclude(
        &self,
        request: &Request,
        file: &Path,
        model: &GpuModel,
        races: &[(&NamedProblem, Race)],
    ) -> Result<()> {
        let times = |race: &Race| Some((race.timings.first()?.microseconds, race.untuned.as_ref()?.microseconds));
        if let Some(path) = &self.chart {
            let row = |(row, race): &(&NamedProblem, Race)| {
                let (tuned, untuned) = times(race).unzip();
                (label(row), vec![tuned, Some(race.peak_microseconds), untuned])
            };
            let series = ["tuned", "at peak", "untuned"].map(String::from).to_vec();
            let chart = Chart { title: model.name.clone(), series, rows: races.iter().map(row).collect() };
            fs_err::write(path, chart.to_svg()?)?;
        }
        let logs = races.iter().filter_map(|(_, race)| times(race)).map(|(tuned, untuned)| (untuned / tuned).ln());
        let logs = logs.collect_vec();
        ensure!(!logs.is_empty(), "no kernel passed on any problem");
        let slower = ((logs.iter().sum::<f64>() / logs.len() as f64).exp() - 1.0) * 100.0;
        eprintln!("Winners saved in {}; untuned is {slower:.1}% slower in geometric mean", file.display());

        if self.library.library.is_none() {
            let winners = Request {
                tuning: Some(file.to_owned()),
                kernels: String::new(),
                filter_file: None,
                problems: Vec::new(),
                conv_kinds: Vec::new(),
                backends: Vec::new(),
                exclude_kernels: String::new(),
                ..request.clone()
            };
            let library = self.library.build(winners.manifest()?, &self.library.selection.out)?;
            eprintln!("{} in {}", counted(library.manifest.kernels.len(), "kernel"), library.path.display());
        }
        let unsolved = races.len() - logs.len();
        ensure!(unsolved == 0, "{unsolved} problems have no kernel; `tilegen explain --problems` tells why");
        let failures: usize = races.iter().map(|(_, race)| race.failures.len()).sum();
        ensure!(failures == 0, "{failures} candidates failed their check, and were left out");
        Ok(())
    }
}

fn label(row: &NamedProblem) -> String {
    format!("{} ({})", row.name, row.problem.conv_kind)
}

fn entry(row: &NamedProblem, model: &GpuModel, kernel: &Kernel, microseconds: f64) -> Result<tuning::Entry> {
    let targets = kernel.architectures.iter().filter(|target| target.version <= model.architecture);
    Ok(tuning::Entry {
        name: row.name.clone(),
        choice: Choice { gpu: model.clone(), problem: row.problem, kernel: kernel.name.clone() },
        target: *targets.max().context("the winner is not compiled for this GPU")?,
        fingerprint: tuning::fingerprint(kernel),
        microseconds: (microseconds * 100.0).round() / 100.0,
        more: Default::default(),
    })
}
