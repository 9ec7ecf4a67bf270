//! Problem files.

use proptest::prelude::*;
use tilegen_generator::{
    BadInput,
    problems::{self, Defaults, MAX_ROWS, NamedProblem},
};
use tilegen_manifest::{Activation, ConvKind, DataType, Problem, TensorLayout};

use crate::{folder_with, refuse, seeded};

const CLEAN: &str = "name,n,h,w,c,k,r,s,stride,pad\nstem,64,224,224,3,64,7,7,2,3\n";

fn stem() -> NamedProblem {
    let problem = Problem::new(64, [1, 224, 224], 3, 64, [1, 7, 7]);
    let problem = Problem { stride: [1, 2, 2], pad_begin: [0, 3, 3], pad_end: [0, 3, 3], ..problem };
    NamedProblem { name: "stem".into(), problem }
}

fn one(text: &str) -> Problem {
    problems::parse(text, &Defaults::default()).unwrap()[0].problem
}

fn refusal(text: &str) -> String {
    let error = problems::parse(text, &Defaults::default()).unwrap_err();
    assert!(error.is::<BadInput>(), "{error:#}");
    format!("{error:#}")
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n,,,\n\n"),
        CLEAN.replace("pad", "pad,Remarks").replace(",2,3", ",2,3,\"from the paper, table 1\""),
        CLEAN.replace("224", "224.0"),
        CLEAN.replace("stem", "\"stem\""),
        CLEAN.replace("name,n,h,w,c,k", "Name,Batch,H,W,In Channels,out-channels"),
        format!("# {}", CLEAN.replace("224", "2.240000e+02")),
        format!("```csv\n{CLEAN}```\n"),
        CLEAN.replace("pad\n", "pad,notes,source\n"),
        CLEAN.replace("pad\n", "pad,notes\n").replace(",2,3", ",2,3,\"tried:\n# 224, 256, 384\n\nand kept 224\""),
        CLEAN.replace("pad\n", "pad\n# dropped,\"too slow\n#1x1_conv,1,8,8,3,8,1,1,1,0\n"),
        CLEAN.replace("pad\n", "pad,padding_mode,out_height\n").replace(",2,3", ",2,3,zeros,112"),
        CLEAN.replace("r,s,", "kernel_size,").replace("7,7,2,3", "(7, 7),2x2,\"[3,3]\""),
        ",Layer,batch_size,C_in,C_out,Height (px),Width (px),kernel,strides,padding_h,padding_w,dtype\n\
         0,stem,64,3,64,224,224,7,\"(2, 2)\",3,3,torch.float16"
            .to_owned(),
        format!("| {} |", CLEAN.trim().replace(',', " | ").replace('\n', " |\n|---|:-:|\n| ")),
        format!("sep=,\nLayers of my model, v2\n\n# n,h,w\n{CLEAN}# vgg,1,8,8,3,8,3,3,1,1\n"),
    ];
    let windows_1252 = [CLEAN.replace("pad", "pad,notes").trim().as_bytes(), b",caf\xe9 7\xd77"].concat();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, windows_1252]) {
        let folder = folder_with(&[("layers.csv", &bytes)]);
        let rows = problems::read(&folder.path().join("layers.csv"), &Defaults::default());
        assert_eq!(rows.unwrap(), [stem()], "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn plain_geometry_columns_apply_to_the_axes_in_use() {
    let audio = one("w,c,k,s,stride,pad,dilation\n16000,1,8,9,4,2,3");
    assert_eq!((audio.stride, audio.pad_begin, audio.dilation), ([1, 1, 4], [0, 0, 2], [1, 1, 3]));
    let video = one("d,h,w,c,k,t,r,s,stride,stride_d,pad,pad_end_w\n8,9,9,3,8,3,3,3,2,1,1,0");
    assert_eq!((video.stride, video.pad_begin, video.pad_end), ([1, 2, 2], [1, 1, 1], [1, 1, 0]));
}

#[test]
fn same_padding_keeps_the_size_and_puts_an_odd_zero_last() {
    let padding = |text| (one(text).pad_begin, one(text).pad_end);
    assert_eq!(padding("h,w,c,k,kernel,pad,dilation\n9,9,3,8,5x4,same,2x1"), ([0, 4, 1], [0, 4, 2]));
    assert_eq!(padding("h,w,c,k,kernel,pad,stride\n224,225,3,8,3,SAME,2"), ([0, 0, 1], [0, 1, 1]));
    assert_eq!(padding("w,c,k,s,pad\n9,3,8,3,valid"), ([0; 3], [0; 3]));
}

#[test]
fn a_hash_starts_a_comment_unless_it_is_part_of_a_cell() {
    let widths = |text| {
        let rows = problems::parse(text, &Defaults::default()).unwrap();
        rows.iter().map(|row| row.problem.input_size[2]).collect::<Vec<_>>()
    };
    assert_eq!(widths("notes,w,c,k\n#12 is slow,7,3,8\n# old,8,3,8\n#old,9,3,8\n#12 is fixed"), [7]);
    assert_eq!(widths("name,w,c,k\n#1,7,3,8\n#stem,8,3,8\n#N/A,9,3,8"), [7, 9]);
    assert_eq!(widths("#,w,c,k\n1,7,3,8\n#2,9,3,8\n3,8,3,8"), [7, 8]);
    assert_eq!(widths("w,c,k\n7,3,8\n#8,3,8\n# 9,3,8\n####"), [7]);
}

#[test]
fn a_report_of_cutlasss_profiler_gives_each_problem_once() {
    let tensors = "bf16:nhwc,bf16:nhwc,f32:nhwc";
    let line =
        |kernel, step| format!("1,CUTLASS,conv2d,{kernel},dgrad,2,9,9,8,16,3,3,1,1,1,{step},1,{tensors},cross,0.1\n");
    let header = "Problem,Provider,OperationKind,Operation,conv_kind,n,h,w,c,k,r,s,g,pad_h,pad_w,stride_h,stride_w,\
                  Activation,Filter,Output,conv_mode,Runtime\n";
    let text = [header, &line("a", 1), &line("b", 1), &line("a", 2)].concat();
    let rows = problems::parse(&text, &Defaults::default()).unwrap();
    let same = "conv_kind,n,h,w,c,k,kernel,pad,dtype,output_type\ndgrad,2,9,9,8,16,3,1,bf16,f32";
    assert_eq!((rows.len(), rows[0].problem, rows[1].problem.stride), (2, one(same), [1, 2, 1]));
    assert!(refusal(&text.replace("cross", "conv")).contains("only `cross` is supported"));
}

#[test]
fn types_follow_from_dtype() {
    let types = |p: Problem| [p.input.element, p.filter.element, p.output.element, p.accumulator];
    use DataType::*;
    assert_eq!(types(one("w,c,k,dtype\n8,3,8,int8")), [S8, S8, S8, S32]);
    for (element, accumulator) in [(F64, F64), (Cf32, Cf32), (Cf64, Cf64), (Cbf16, Cf32), (E4m3, F32), (U4, S32)] {
        assert_eq!(element.accumulator(), accumulator);
    }
    let decoded = one("w,c,k,dtype,input_type,bias,scale,activation\n8,3,8,BFloat16,u8,TRUE,f32,Leaky ReLU");
    assert_eq!(types(decoded), [U8, Bf16, Bf16, F32]);
    let epilogue = decoded.epilogue;
    assert_eq!((epilogue.bias, epilogue.scale, epilogue.activation), (Some(Bf16), Some(F32), Activation::LeakyRelu));
}

#[test]
fn flags_fill_only_what_a_row_leaves_empty() {
    let cells = [("layout", "nchw"), ("pad", "5")].map(|(column, value)| (column.into(), value.into())).into();
    let text = "w,c,k,layout,pad_w\n8,3,8,,\n8,3,8,channels_last,1";
    let rows = problems::parse(text, &Defaults { cells, ..Defaults::default() }).unwrap();
    let seen: Vec<_> = rows.iter().map(|row| (&*row.name, row.problem.input.layout, row.problem.pad_end[2])).collect();
    assert_eq!(seen, [("row_1", TensorLayout::ChannelsFirst, 5), ("row_2", TensorLayout::ChannelsLast, 1)]);
}

#[test]
fn rows_are_crossed_with_conv_kinds_unless_they_name_one() {
    use ConvKind::*;
    let kinds = |conv_kinds: &[ConvKind]| {
        let defaults = Defaults { conv_kinds: conv_kinds.to_vec(), ..Defaults::default() };
        let rows = problems::parse("w,c,k,conv_kind\n8,3,8,\n8,3,8,wgrad", &defaults).unwrap();
        rows.iter().map(|row| row.problem.conv_kind).collect::<Vec<_>>()
    };
    assert_eq!(kinds(&[]), [Fprop, Wgrad]);
    assert_eq!(kinds(&[Dgrad, Wgrad]), [Dgrad, Wgrad, Wgrad]);
}

#[test]
fn conv_kinds_that_leave_out_every_row_are_refused() {
    let folder = folder_with(&[("rows.csv", b"w,c,k,conv_kind\n8,3,8,wgrad")]);
    let message = refuse(folder.path(), &["list", "--problems", "rows.csv", "--conv-kinds", "fprop,dgrad"]);
    assert!(message.contains("rows.csv: no row's `conv_kind` is fprop or dgrad"), "{message}");
}

#[test]
fn faults_are_refused_by_line_and_name() {
    for (text, expected) in [
        ("w,c,k\n0,3,8", "line 2: `w` is `0`"),
        ("title\nw,c,k\n\n\n8,-3,8", "line 5: `c` is `-3`"),
        ("w,c,k\n8,3,2147483648", "`k` is `2147483648`"),
        ("w,c,k\n1.000,3,8", "`w` is `1.000`"),
        ("w,c,k\n1.02E+03,3,8", "`w` is `1.02E+03`"),
        ("w,c,k\n8,,8", "`c` (input channels) is missing"),
        ("w,c,k,stirde\n8,3,8,1", "line 1: unknown column `stirde` (did you mean `stride`?)"),
        ("w,c,k,weight,output_padding,filter,pad_a\n", "columns `weight`, `output_padding`, `filter`, `pad_a`\n"),
        ("Map Rows,Map Cols,Channels,Kernels\n8,8,3,8", "`Map Cols`, `Kernels`; missing columns `w` (the input's"),
        ("w,c,k,notes\n8,3,8,\"open\n9,3,8,b\n", "line 2: a `\"` opens a cell"),
        ("w,c,k,notes\n8,3,8,a\n9,3,8,\"\n7,3,8,\"\n", "line 3: a `\"` opens a cell that runs on to line 4"),
        ("w,notes,c,k\n9,\",3,8\n7,\",3,8\n", "line 2: a `\"` opens a cell"),
        ("w,c,k\n8,3,8\n#REF!,3,8", "line 3: `w` is `#REF!`"),
        ("w,c,k\n8,3,8\n#NV,3,8", "line 3: `w` is `#NV`"),
        ("8,3,8\nw,c,k\n9,3,8", "line 1: a row stands above the header"),
        ("w,c,k,padding_mode\n8,3,8,reflect", "only zeros are supported"),
        ("w,c,k,q\n8,3,8,7", "width is given as 7, but the other sizes make it 8"),
        ("d,h,w,c,k,kernel\n8,8,8,3,8,3x3", "one for each of 3 axes"),
        ("w,c,k,stride\n8,3,8,\"1,920\"", "`stride` is `1,920`"),
        ("name,w,c,k\ncaf\u{fffd},8,3,8", "save the file as UTF-8"),
        ("w,c,k,K\n8,3,8,1", "two columns for `k`"),
        ("w,c,k,s\n8,3,8", "3 cells and the header 4"),
        ("w,c,k\n1,920,3,8", "`8` in cell 4 has no column name"),
        ("w,c,k,s,dilation\n8,3,8,5,2", "larger than the padded input's width of 8"),
        ("w,c,k,groups\n8,3,8,2", "must divide"),
        ("w,c,k,pad\n2147483647,3,8,1", "over the limit"),
        ("n,h,w,c,k\n2000000000,2000000000,2000000000,3,8", "more than 2^48 elements"),
        ("w,c,k,row_pitch\n8,3,8,23", "less than the 24 elements"),
        ("w,c,k,dtype\n8,3,8,f17", "`dtype`: `f17` is not one of f16"),
        ("h,w,c,k,r\n8,8,3,8,3", "`s` is missing"),
        ("name,w,c,k\na,8,3,8\nTotal,8,3,8", "line 3: `Total` looks like"),
        ("w,c,k\n", "no rows"),
        ("8,3,8\n", "no header"),
    ] {
        assert!(refusal(text).contains(expected), "{text}: {}", refusal(text));
    }
}

#[test]
fn the_row_limit_holds_exactly() {
    let text = format!("w,c,k\n{}", "8,3,8\n".repeat(MAX_ROWS));
    assert_eq!(problems::parse(&text, &Defaults::default()).unwrap().len(), MAX_ROWS);
    assert!(refusal(&(text + "8,3,8\n")).contains("more than 100000 rows"));
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn damage_gives_a_sound_problem_or_a_refusal(at in 0..CLEAN.len(), cut in 0..4usize, junk in "[-0-9,;\"#\n\t.a-zé\u{feff}]{0,12}") {
        let text = [&CLEAN[..at], &junk, &CLEAN[(at + cut).min(CLEAN.len())..]].concat();
        match problems::parse(&text, &Defaults::default()) {
            Ok(rows) => prop_assert!(rows.iter().all(|row| !row.problem.output_size().contains(&0))),
            Err(error) => prop_assert!(error.is::<BadInput>(), "{error:#}"),
        }
    }

    #[test]
    fn stray_marks_in_notes_lose_no_row(place in 0..=3usize, notes in prop::collection::vec("[a\"# ]{0,3}", 1..5)) {
        let line = |note: &str, cells: [&str; 3]| [&cells[..place], &[note], &cells[place..]].concat().join(",") + "\n";
        let rows = notes.iter().map(|note| line(note, ["8", "3", "8"]));
        let text = line("notes", ["w", "c", "k"]) + &rows.collect::<String>();
        let is_comment = |note: &&String| place == 0 && note.trim_start_matches([' ', '"']).starts_with('#');
        if let Ok(rows) = problems::parse(&text, &Defaults::default()) {
            prop_assert!(rows.len() >= notes.len() - notes.iter().filter(is_comment).count());
        }
    }

    #[test]
    fn column_order_does_not_matter(order in Just((0..10).collect::<Vec<usize>>()).prop_shuffle()) {
        let shuffle = |line: &str| order.iter().map(|&i| line.split(',').nth(i).unwrap()).collect::<Vec<_>>().join(",");
        let text = CLEAN.lines().map(shuffle).collect::<Vec<_>>().join("\n");
        prop_assert_eq!(one(&text), stem().problem);
    }
}
