use std::{fs, path::Path, process::Command};

use itertools::{Itertools, iproduct};
use tilegen::{
    Kernel, Problem, Target,
    manifest::{Arch, Backend},
};
use tilegen_generator::{BadInput, Request, tuning};

use crate::{
    exits, json_lines,
    mock::{self, LAYERS, MOCK, STEM, workplace},
    tilegen,
};

pub fn tune(folder: &Path, fastest: &str) -> Command {
    let mut command =
        MOCK.tilegen(folder, &["tune", "--problems", "layers.csv", "--json", "--cutlass-candidates", "99"]);
    command.env("MOCK_FASTEST", fastest);
    command
}

/// A kernel that takes the stem, but that the cost model would not pick.
pub fn underdog() -> &'static str {
    MOCK.registry.ranked(&STEM, Target::CurrentGpu).last().unwrap().name()
}

#[test]
fn the_winner_alone_is_generated_and_selected() {
    let folder = workplace();
    let line = &json_lines(&exits(0, tune(folder.path(), underdog()).args(["--chart", "times.svg"])).0)[0];
    assert_eq!(line["winner"]["kernel"], underdog());
    assert_eq!(line["untuned"]["kernel"], MOCK.registry.select(&STEM, Target::CurrentGpu).unwrap().name());
    // The stand-in moves 8,000 bytes a microsecond, and its two multiprocessors multiply faster than that.
    let bytes = 2.0 * f64::from(9 * 8 * 3 + 64 * 27 + 5 * 4 * 64);
    assert!((line["share_of_peak"].as_f64().unwrap() - bytes / 8000.0 / 5.0).abs() < 1e-6, "{line}");
    assert!(fs::read_to_string(folder.path().join("times.svg")).unwrap().contains("Mock &lt;GPU&gt;"));

    let (names, warnings) = exits(0, &mut tilegen(folder.path(), &["list", "--tuning", "tuning.json"]));
    assert_eq!((names.trim(), warnings.as_str()), (underdog(), ""));

    exits(0, &mut tilegen(folder.path(), &["--tuning", "tuning.json", "--problems", "layers.csv", "--name", "tuned"]));
    let registry = mock::link(&folder.path().join("emitted"), &MOCK.folder.join("libcuda.so.1"));
    assert_eq!(registry.select(&STEM, Target::CurrentGpu).unwrap().name(), underdog());
    assert_eq!(registry.select(&Problem { n: 2, ..STEM }, Target::CurrentGpu).unwrap().backend(), Backend::Native);
    assert_eq!(registry.select(&STEM, Target::Architecture(89)).unwrap().backend(), Backend::Native);
}

#[test]
fn the_candidates_are_the_native_kernels_and_the_head_of_cutlasss_ranking() {
    let (registry, target) = (MOCK.registry, Target::Architecture(80));
    let wide = Problem { c: 128, k: 128, ..STEM };
    for (problem, cutlass, part) in iproduct!([STEM, wide], [0, 1, 2, 99], ["", "cutlass", "tilegen", "few_channels"]) {
        let is_selected = |kernel: &Kernel| kernel.name().contains(part);
        let ranked = |backend| {
            registry.ranked(&problem, target).filter(is_selected).filter(move |kernel| kernel.backend() == backend)
        };
        let expected = ranked(Backend::Native).chain(ranked(Backend::Cutlass).take(cutlass)).map(Kernel::name);
        let found = tilegen::tune::candidates(registry, &problem, target, is_selected, cutlass);
        assert_eq!(found.iter().sorted().collect_vec(), expected.sorted().collect_vec(), "{cutlass} of `{part}`");
    }
}

#[test]
fn a_wrong_kernel_never_wins() {
    let folder = workplace();
    let (stdout, stderr) = exits(1, tune(folder.path(), underdog()).env("MOCK_WRONG", underdog()));
    assert!(stderr.contains(&format!("FAILED  {}", underdog())), "{stderr}");
    let saved = &tuning::read(&folder.path().join("tuning.json")).unwrap()[0].choice.kernel;
    assert!(saved != underdog() && json_lines(&stdout)[0]["winner"]["kernel"] == saved.as_str());
}

#[test]
fn runs_merge_by_gpu_and_problem_even_at_once() {
    let folder = workplace();
    let file = folder.path().join("tuning.json");
    exits(0, &mut tune(folder.path(), ""));
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("\"target\"", "\"later\":1,\"target\"")).unwrap();
    std::thread::scope(|scope| {
        for architecture in ["86", "87", "89"] {
            let mut command = tune(folder.path(), "");
            scope.spawn(move || exits(0, command.env("MOCK_ARCHITECTURE", architecture)));
        }
    });
    let entries = tuning::read(&file).unwrap();
    assert_eq!((entries.len(), &entries[0].more["later"]), (4, &1.into()));

    fs::write(folder.path().join("layers.csv"), format!("{LAYERS}wide,1,9,12,3,64,3,3,2,1\n")).unwrap();
    exits(0, &mut tune(folder.path(), underdog()));
    let entries = tuning::read(&file).unwrap();
    assert_eq!((entries.len(), entries[0].choice.kernel.as_str()), (5, underdog()));
}

#[test]
fn a_problems_name_stays_text() {
    let name = "a \"b\";$(c) */ </text>&{{ d }} ../核";
    let folder = workplace();
    let cell = format!("\"{}\"", name.replace('"', "\"\""));
    fs::write(folder.path().join("layers.csv"), LAYERS.replace("stem", &cell)).unwrap();
    let printed = json_lines(&exits(0, tune(folder.path(), "").args(["--chart", "times.svg"])).0);
    assert_eq!(printed[0]["name"], name);
    assert_eq!(tuning::read(&folder.path().join("tuning.json")).unwrap()[0].name, name);
    let chart = fs::read_to_string(folder.path().join("times.svg")).unwrap();
    assert!(chart.contains("$(c) */ &lt;/text&gt;&amp;{{ d }} ../核"), "{chart}");
    exits(0, &mut tilegen(folder.path(), &["--tuning", "tuning.json"]));
    exits(1, Command::new("grep").args(["-rF", "--exclude=manifest.json", "$(c)"]).arg(folder.path().join("emitted")));
}

#[test]
fn any_number_in_a_tuning_file_is_read_or_refused() {
    let folder = workplace();
    let file = folder.path().join("tuning.json");
    exits(0, &mut tune(folder.path(), ""));
    let good = fs::read_to_string(&file).unwrap();
    let request = Request { tuning: Some(file.clone()), architectures: vec![Arch::portable(80)], ..Request::default() };
    let numbers = regex::Regex::new(r"[:\[,](\d+)").unwrap();
    for number in numbers.captures_iter(&good).map(|found| found.get(1).unwrap()) {
        for value in ["0", "-1", "1000000", "2147483647", "4294967295", "18446744073709551615"] {
            fs::write(&file, [&good[..number.start()], value, &good[number.end()..]].concat()).unwrap();
            if let Err(error) = request.manifest() {
                assert!(error.is::<BadInput>(), "{error:#}");
            }
        }
    }
}

#[test]
fn a_stale_entry_is_reported_and_replaced_by_untuned_kernels() {
    let folder = workplace();
    let file = folder.path().join("tuning.json");
    exits(0, &mut tune(folder.path(), underdog()));
    let fresh = fs::read_to_string(&file).unwrap();
    for (stale, why) in [
        (fresh.replace("\"fingerprint\":\"", "\"fingerprint\":\"0"), "has changed since"),
        (fresh.replace(underdog(), "gone"), "is not in the selected catalogue"),
    ] {
        fs::write(&file, stale).unwrap();
        let (manifest, warning) = exits(0, &mut tilegen(folder.path(), &["list", "--json", "--tuning", "tuning.json"]));
        let manifest = tilegen::manifest::Manifest::from_json(&manifest).unwrap();
        assert!(warning.contains("`stem` on Mock <GPU> is stale") && warning.contains(why), "{warning}");
        assert!(manifest.choices.is_empty());
        assert_eq!(manifest.kernels.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(), MOCK.names(Backend::Native));
    }
}

#[test]
fn a_bad_tuning_file_is_refused_by_name_and_left_alone() {
    let folder = workplace();
    let file = folder.path().join("tuning.json");
    exits(0, &mut tune(folder.path(), underdog()));
    let good = fs::read_to_string(&file).unwrap();
    let entry = good.lines().nth(1).unwrap();
    for (bad, message) in [
        (good.replace("\"tuning_version\":1", "\"tuning_version\":2"), "`tuning_version` is 2"),
        (good[..good.len() / 2].to_owned(), "line 2"),
        (good.replace("\"groups\":1", "\"groups\":0"), "entry 1 (`stem`): a size is 0"),
        (good.replace(underdog(), "a\\\" */ b"), "is not a kernel's name"),
        (good.replace(entry, &format!("{entry},{entry}")), "same GPU and problem"),
        (LAYERS.to_owned(), "not a tuning file"),
    ] {
        fs::write(&file, &bad).unwrap();
        for mut command in [tune(folder.path(), ""), tilegen(folder.path(), &["list", "--tuning", "tuning.json"])] {
            let stderr = exits(2, &mut command).1;
            assert!(stderr.contains("tuning.json") && stderr.contains(message), "{stderr}");
        }
        assert_eq!(fs::read_to_string(&file).unwrap(), bad);
    }
    fs::write(&file, format!("\u{feff}{}", good.replace('\n', "\r\n"))).unwrap();
    assert_eq!(exits(0, &mut tilegen(folder.path(), &["list", "--tuning", "tuning.json"])).0.trim(), underdog());
}

#[test]
fn explain_shows_the_choice_and_each_refusal_without_a_gpu() {
    let folder = workplace();
    let kernels = format!("{},{}", MOCK.names(Backend::Native).join(","), mock::CUTLASS_ALIGNED);
    let arguments = ["explain", "--problems", "layers.csv", "--architectures", "80", "--kernels", &kernels];
    let stdout = exits(0, &mut tilegen(folder.path(), &arguments)).0;
    let choice = MOCK.registry.select(&STEM, Target::CurrentGpu).unwrap().name();
    assert!(stdout.starts_with(&format!("stem (fprop) on 80\n  choice   {choice} (untuned)\n")), "{stdout}");
    assert!(stdout.contains(&format!("refuses  {}: there are 3 input channels", mock::CUTLASS_ALIGNED)), "{stdout}");
}
