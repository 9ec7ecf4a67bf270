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
        format!("sep=,\nLayers of my model, v2\n\n# n,h,w\n{CLEAN}# vgg,1,8,8,3,8,3,3,1,1\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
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
fn types_follow_from_dtype() {
    let types = |p: Problem| [p.input.element, p.filter.element, p.output.element, p.accumulator];
    use DataType::*;
    assert_eq!(types(one("w,c,k,dtype\n8,3,8,int8")), [S8, S8, S8, S32]);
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
        ("w,c,k\n8,,8", "`c` (input channels) is missing"),
        ("w,c,k,strides\n8,3,8,1", "line 1: unknown column `strides`; did you mean `stride`?"),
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
    fn column_order_does_not_matter(order in Just((0..10).collect::<Vec<usize>>()).prop_shuffle()) {
        let shuffle = |line: &str| order.iter().map(|&i| line.split(',').nth(i).unwrap()).collect::<Vec<_>>().join(",");
        let text = CLEAN.lines().map(shuffle).collect::<Vec<_>>().join("\n");
        prop_assert_eq!(one(&text), stem().problem);
    }
}
